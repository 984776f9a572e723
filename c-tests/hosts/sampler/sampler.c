#include "sampler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Go takes SIGPROF for itself. It leaves this signal's handler, and moves it to a signal stack. */
#define SAMPLE_SIGNAL SIGRTMIN

enum { PERIOD_NS = 1000 * 1000 };

/* A timer of processor time fires only at the kernel's tick, which may be 4 or 10 ms. So it only
 * notices that a thread has become busy, and a timer of real time takes over until it rests. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    timer_t while_idle, while_busy;
    int64_t armed_at;
} timers;

static const char *log_path;

static _Noreturn void fail(const char *what)
{
    dprintf(STDERR_FILENO, "sampler: %s\n", what);
    _exit(125);
}

int open_log(void)
{
    int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (log < 0)
        fail("cannot open the log");
    return log;
}

void log_text(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int log = open_log();
    if (write(log, text, strlen(text)) < 0)
        fail("cannot write the log");
    close(log);
}

void *symbol_of(void *library, const char *name)
{
    void *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol)
        fail(dlerror());
    return symbol;
}

static int64_t thread_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The period starts when a sample ends, so a slow observer cannot starve the host. */
static void arm(timer_t timer)
{
    timers.armed_at = thread_time();
    timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = PERIOD_NS }, NULL);
}

static void on_timer(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    int saved_errno = errno;
    int was_busy = thread_time() - timers.armed_at > PERIOD_NS / 4;
    observe(context);
    arm(was_busy ? timers.while_busy : timers.while_idle);
    errno = saved_errno;
}

static void mask_samples(int how)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SAMPLE_SIGNAL);
    pthread_sigmask(how, &set, NULL);
}

static void start_timers(void)
{
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL };
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timers.while_idle) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timers.while_busy) != 0)
        fail("cannot create a timer");
    arm(timers.while_idle);
    mask_samples(SIG_UNBLOCK);
}

static void stop_timers(void *unused)
{
    (void)unused;
    mask_samples(SIG_BLOCK);
    timer_delete(timers.while_idle);
    timer_delete(timers.while_busy);
}

static void set_up(void)
{
    const char *path = getenv("SAMPLER_LOG");
    if (!path)
        fail("SAMPLER_LOG is not set");
    /* Servers overwrite their environment with a title. */
    log_path = strdup(path);
    start_observer();
    struct sigaction action = { .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART };
    sigfillset(&action.sa_mask);
    sigaction(SAMPLE_SIGNAL, &action, NULL);
    pthread_atfork(NULL, NULL, start_timers);
    start_timers();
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

static void *sampled_thread(void *data)
{
    struct thread thread = *(struct thread *)data;
    void *result;
    free(data);
    start_timers();
    pthread_cleanup_push(stop_timers, NULL);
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
    int error = create(id, attributes, sampled_thread, thread);
    if (error)
        free(thread);
    return error;
}
