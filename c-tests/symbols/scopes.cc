// Inlined functions with internal linkage, to which GCC gives no linkage names.
#define INLINE inline __attribute__((always_inline))

namespace shop {
namespace {
struct Till {
    struct Drawer;
};
struct Till::Drawer {
    volatile int *coins;
    INLINE int count() { return *coins; }
};
}

static INLINE int total(Till::Drawer &drawer) { return drawer.count() + 1; }

template <class Job> INLINE int twice(Job job) { return job() * job(); }
}

extern "C" int open_shop(volatile int *coins)
{
    shop::Till::Drawer drawer { coins };
    return shop::twice([&]() __attribute__((always_inline)) { return shop::total(drawer); });
}
