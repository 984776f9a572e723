/* A sampling profiler for any dynamically linked program.
 *
 *   make examples
 *   LD_PRELOAD=$PWD/target/examples/profiler.so PROGRAM
 *   flamegraph.pl profile.*.folded > profile.svg
 *
 * It samples each thread 100 times a second of processor time. When a process returns from main or
 * calls exit, it writes profile.PID.folded in the folder where it started: one line for each
 * distinct stack, outermost function first, and then the number of samples. A Go program does
 * neither, and so leaves no profile. */
#define _GNU_SOURCE 1
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <outwards.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { PERIOD_NS = 10 * 1000 * 1000, MAX_DEPTH = 127, MAX_SAMPLES = 1 << 18 };

/* A handler cannot allocate, so all the room is reserved at the start. Untouched pages are free. */
static struct sample {
    atomic_size_t depth; /* 0 until the frames are stored */
    outwards_frame frames[MAX_DEPTH];
} *samples;
static atomic_size_t samples_taken;
static char *folder;

/* ---- Sampling ---- */

static void take_sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    size_t index = samples_taken++, depth;
    if (index < MAX_SAMPLES) {
        outwards_trace_context(context, NULL, samples[index].frames, MAX_DEPTH, &depth);
        samples[index].depth = depth;
    }
}

/* A timer for each thread signals the thread that spent the time, and ends at exec. */
static timer_t start_timer(void)
{
    timer_t timer = 0;
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF };
    struct timespec period = { .tv_nsec = PERIOD_NS };
    event.sigev_notify_thread_id = syscall(SYS_gettid);
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) != 0 ||
        timer_settime(timer, 0, &(struct itimerspec){ period, period }, NULL) != 0)
        perror("profiler: cannot start a timer");

    /* Servers often start their threads with every signal blocked. */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPROF);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    return timer;
}

static void start_in_child(void)
{
    madvise(samples, MAX_SAMPLES * sizeof *samples, MADV_DONTNEED);
    samples_taken = 0;
    start_timer();
}

static void set_up(void)
{
    struct sigaction action = { .sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART };
    folder = getcwd(NULL, 0);
    samples = mmap(NULL, MAX_SAMPLES * sizeof *samples, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!folder || samples == MAP_FAILED || sigaction(SIGPROF, &action, NULL) != 0) {
        perror("profiler: cannot start");
        _exit(EXIT_FAILURE);
    }
    pthread_atfork(NULL, NULL, start_in_child);
    start_timer();
}

/* Another library's constructor may start a thread before this one runs. */
__attribute__((constructor)) static void set_up_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
}

struct thread {
    void *(*function)(void *);
    void *argument;
};

static void stop_timer(void *timer)
{
    timer_delete(timer);
}

static void *profiled_thread(void *data)
{
    struct thread thread = *(struct thread *)data;
    void *result;
    free(data);
    pthread_cleanup_push(stop_timer, start_timer());
    result = thread.function(thread.argument);
    pthread_cleanup_pop(1);
    return result;
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*function)(void *),
                   void *argument)
{
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    struct thread *thread = malloc(sizeof *thread);
    if (!thread)
        return EAGAIN;
    *thread = (struct thread){ function, argument };
    set_up_once();
    int error = create(id, attributes, profiled_thread, thread);
    if (error)
        free(thread);
    return error;
}

/* ---- Writing the profile ---- */

/* Semicolons and line ends belong to the format. */
static void print_name(FILE *out, const char *name)
{
    for (; *name; name++)
        fputc(*name == ';' || iscntrl((unsigned char)*name) ? '?' : *name, out);
}

/* Prints the frame's function, and then the calls that were inlined into it. */
static void print_frame(FILE *out, const outwards_frame *frame, size_t depth)
{
    outwards_location location = { .size = sizeof location };
    outwards_lookup(NULL, frame, depth, &location);
    if (location.inlined)
        print_frame(out, frame, depth + 1);
    fputc(';', out);
    if (location.function) {
        print_name(out, location.function);
    } else {
        fputc('[', out);
        print_name(out, location.module ? basename(location.module) : "unknown");
        fputc(']', out);
    }
}

/* Returns the sample as text from malloc, or NULL. */
static char *fold(const struct sample *sample)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    print_name(out, program_invocation_short_name);
    for (size_t i = sample->depth; i-- > 0;)
        print_frame(out, &sample->frames[i], 0);
    fclose(out);
    return text;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void print_profile(FILE *out, char **stacks, size_t sample_count)
{
    size_t count = 0;
    for (size_t i = 0; i < sample_count; i++)
        count += samples[i].depth && (stacks[count] = fold(&samples[i]));
    qsort(stacks, count, sizeof *stacks, compare_texts);
    for (size_t first = 0, next = 1; first < count; next++)
        if (next == count || strcmp(stacks[next], stacks[first]) != 0) {
            fprintf(out, "%s %zu\n", stacks[first], next - first);
            first = next;
        }
}

__attribute__((destructor)) static void write_profile(void)
{
    signal(SIGPROF, SIG_IGN);
    size_t count = samples_taken;
    if (count == 0)
        return;
    if (count > MAX_SAMPLES) {
        fprintf(stderr, "profiler: kept the first %d of %zu samples\n", MAX_SAMPLES, count);
        count = MAX_SAMPLES;
    }
    char *path, **stacks = calloc(count, sizeof *stacks);
    FILE *out = NULL;
    if (stacks && asprintf(&path, "%s/profile.%d.folded", folder, getpid()) >= 0)
        out = fopen(path, "w");
    if (out)
        print_profile(out, stacks, count);
    if (!out || fclose(out) != 0)
        perror("profiler: cannot write the profile");
}
