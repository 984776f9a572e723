// Throws through frames that each have a cleanup.
namespace {

struct Guard {
    ~Guard() { asm volatile(""); }
};

__attribute__((noipa)) int descend(int depth)
{
    Guard guard;
    if (depth == 0)
        throw 1;
    return descend(depth - 1) + 1;
}

} // namespace

extern "C" int throw_from(int depth)
{
    try {
        descend(depth);
        return 0;
    } catch (int caught) {
        return caught;
    }
}
