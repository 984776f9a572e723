/* outwards_space_attach on a child whose threads have recorded their return addresses. */
#include "support.h"

#include <outwards.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { THREADS = 5, MOST_FRAMES = 64 };

static struct {
    _Atomic int parked, moved_on;
    struct {
        pid_t id;
        void *chain[CHAIN_LENGTH];
    } threads[THREADS];
} *shared;
static int gate[2];

static NOINLINE void scribble(void)
{
    volatile char junk[16 << 10];
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = 0x41;
}

static NOINLINE void park(void)
{
    static _Atomic int taken;
    int own = taken++;
    shared->threads[own].id = gettid();
    for (int i = 0; i < CHAIN_LENGTH; i++)
        shared->threads[own].chain[i] = chain_address(i);
    shared->parked++;
    char byte;
    REQUIRE(read(gate[0], &byte, 1) == 1);
}

static void park_in_handler(UNUSED int number, UNUSED siginfo_t *info, UNUSED void *context)
{
    park();
}

/* Its frames lie on two stacks. */
static void park_on_signal_stack(void)
{
    use_signal_stack(128 << 10);
    raise(SIGUSR1);
}

static void *work(void *place)
{
    call_beneath_chain(place ? park_on_signal_stack : park);
    scribble();
    shared->moved_on++;
    for (;;)
        pause();
    return NULL;
}

static pid_t start_child(bool does_leader_exit)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared != MAP_FAILED && pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        on_signal(SIGUSR1, park_in_handler);
        pthread_t thread;
        for (intptr_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&thread, NULL, work, (void *)(i % 2)) == 0);
        if (does_leader_exit)
            syscall(SYS_exit, 0);
        for (;;)
            pause();
    }
    while (shared->parked < THREADS)
        usleep(1000);
    return child;
}

static void check_thread(const outwards_space *space, const outwards_thread *thread, void *const *chain)
{
    outwards_frame frames[MOST_FRAMES];
    size_t count, at = 0;
    CHECK_EQ(outwards_trace_registers(space, &thread->registers, NULL, frames, MOST_FRAMES, &count),
             OUTWARDS_END_OUTERMOST);
    while (at + CHAIN_LENGTH < count && frames[at].address != (uintptr_t)chain[0])
        at++;
    for (int i = 0; i < CHAIN_LENGTH; i++)
        CHECK_PTR(frames[at + i].address, chain[i]);
    bool is_named = false;
    for (size_t i = 0; i < count; i++) {
        outwards_location location = { .size = sizeof location };
        CHECK_EQ(outwards_lookup(space, &frames[i], 0, &location), OUTWARDS_OK);
        is_named |= location.function && !strcmp(location.function, "park");
    }
    CHECK(is_named);
}

static void check_child_threads(bool does_leader_exit)
{
    pid_t child = start_child(does_leader_exit);
    outwards_space *space;
    CHECK_EQ(outwards_space_attach(child, NULL, &space), OUTWARDS_OK);

    /* The threads go on as if nothing had happened, and overwrite their stacks. */
    REQUIRE(write(gate[1], "12345", THREADS) == THREADS);
    while (shared->moved_on < THREADS)
        usleep(1000);

    int checked = 0;
    for (size_t i = 0; i < outwards_space_thread_count(space); i++) {
        outwards_thread thread = { .size = sizeof thread };
        CHECK_EQ(outwards_space_thread(space, i, &thread), OUTWARDS_OK);
        for (int own = 0; own < THREADS; own++)
            if (shared->threads[own].id == thread.id)
                check_thread(space, &thread, shared->threads[own].chain), checked++;
    }
    CHECK_EQ(checked, THREADS);
    outwards_space_destroy(space);
    kill(child, SIGKILL);
    REQUIRE(waitpid(child, NULL, 0) == child);
    CHECK_EQ(outwards_space_attach(child, NULL, &space), OUTWARDS_ERROR_NO_PROCESS);
}

static void threads_stay_as_they_were(void)
{
    check_child_threads(false);
}

static void the_leader_may_have_exited(void)
{
    check_child_threads(true);
}

static void refusals_have_their_reasons(void)
{
    outwards_space *space;
    CHECK_EQ(outwards_space_attach(getpid(), NULL, &space), OUTWARDS_ERROR_PERMISSION);
    CHECK_PTR(space, NULL);
    CHECK_EQ(outwards_space_attach(-1, NULL, &space), OUTWARDS_ERROR_NO_PROCESS);
    CHECK_EQ(outwards_space_attach(0, NULL, &space), OUTWARDS_ERROR_NO_PROCESS);
}

MAIN(CASE(threads_stay_as_they_were), CASE(the_leader_may_have_exited), CASE(refusals_have_their_reasons))
