/* usage: sampler PROGRAM [ARG...]
 *
 * Samples a program with its threads and children, unwinds the samples from outside, and prints
 * folded stacks for a flame graph. The program's own output goes to standard error. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <outwards.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The general registers, numbered as in <asm/perf_regs.h>. */
#if defined __x86_64__
#define REGISTERS 0xff01ffULL
#elif defined __i386__
#define REGISTERS 0x1ffULL
#elif defined __aarch64__
#define REGISTERS 0x1ffffffffULL
#elif defined __arm__
#define REGISTERS 0xffffULL
#elif defined __powerpc__
#define REGISTERS 0x11ffffffffULL
#elif defined __s390x__
#define REGISTERS 0x20000ffffULL
#elif defined __riscv
#define REGISTERS 0xffffffffULL
#endif

/* The ring is as large as an unprivileged user may lock for each processor. */
enum { HERTZ = 997, STACK_BYTES = 32 << 10, RING_BYTES = 512 << 10, MOST_FRAMES = 4096, MOST_HELD = 8192 };

union record {
    struct perf_event_header header;
    uint32_t ids[6]; /* From index 2: pid and tid, or pid, ppid, tid and ptid. */
    uint64_t words[1 << 13];
};

struct held {
    union record *record;
    struct held *next;
};

struct process {
    uint32_t pid;
    int threads;
    char name[16];
    uint64_t started;
    outwards_space *space;
    struct held *held;
    void *unfinished; /* The stacks with frames that are yet to be named. */
};

struct stack {
    char *folded;
    unsigned long count;
};

static void *processes, *stacks;
static unsigned long long lost, held_count;

static void *allocated(void *pointer)
{
    if (!pointer)
        err(1, "cannot allocate");
    return pointer;
}

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", outwards_strerror(status));
}

/* Semicolons belong to the format, and control characters to the terminal. */
static void put_name(FILE *out, const char *name)
{
    for (; *name; name++)
        putc(*name == ';' || (unsigned char)*name < ' ' || *name == 0x7f ? '?' : *name, out);
}

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* ---- Processes ---- */

static void finish_stacks(struct process *process);

static int by_pid(const void *a, const void *b)
{
    return (int)((const struct process *)a)->pid - (int)((const struct process *)b)->pid;
}

/* Gives a process the mappings of its parent, or none. */
static void reset(struct process *process, const struct process *parent)
{
    finish_stacks(process);
    outwards_space_destroy(process->space);
    check(parent ? outwards_space_copy(parent->space, &process->space)
                 : outwards_space_create(outwards_space_arch(NULL), NULL, &process->space));
    if (parent)
        strcpy(process->name, parent->name);
}

/* Leads the space to the perf map or jitdump of a process that was running at `time`. */
static void identify(struct process *process, uint64_t time)
{
    if (!process->started)
        process->started = now(CLOCK_REALTIME) - (now(CLOCK_MONOTONIC) - time);
    check(outwards_space_set_process(process->space, process->pid, process->started));
}

static struct process *find_process(uint32_t pid)
{
    struct process wanted = { .pid = pid, .threads = 1 };
    struct process **found = tfind(&wanted, &processes, by_pid);
    if (found)
        return *found;
    struct process *process = memcpy(allocated(malloc(sizeof wanted)), &wanted, sizeof wanted);
    reset(process, NULL);
    allocated(tsearch(process, &processes, by_pid));
    return process;
}

static void end_thread(struct process *process)
{
    if (--process->threads > 0)
        return;
    finish_stacks(process);
    tdelete(process, &processes, by_pid);
    outwards_space_destroy(process->space);
    free(process);
}

static void add_mapping(struct process *process, const uint64_t *range, const char *path)
{
    outwards_mapping mapping = {
        .size = sizeof mapping, .start = range[0], .length = range[1], .file_offset = range[2],
        .path = path, .flags = OUTWARDS_MAPPING_REPLACE,
    };
    /* All processes of our word size have the vDSO that we have. Others must still be running. */
    static char copy[1 << 16];
    if (strcmp(path, "[vdso]") == 0 && mapping.length <= sizeof copy) {
        struct iovec here = { copy, mapping.length };
        struct iovec there = { (void *)(uintptr_t)mapping.start, mapping.length };
        if ((mapping.start > UINT32_MAX) == (sizeof(void *) == 8))
            mapping.contents = (const void *)getauxval(AT_SYSINFO_EHDR);
        else if (process_vm_readv(process->pid, &here, 1, &there, 1, 0) > 0)
            mapping.contents = copy;
        mapping.contents_size = mapping.contents ? mapping.length : 0;
    }
    int status = outwards_space_add_mapping(process->space, &mapping);
    if (status < 0) {
        fputs("sampler: ", stderr);
        put_name(stderr, path);
        fprintf(stderr, ": %s\n", outwards_strerror(status));
    }
}

/* ---- Folded stacks ---- */

/* Writes a frame's function, and then those that were inlined into it. */
static void put_frame(FILE *out, outwards_space *space, const outwards_frame *frame, size_t depth)
{
    outwards_location at = { .size = sizeof at };
    check(outwards_lookup(space, frame, depth, &at));
    if (at.inlined)
        put_frame(out, space, frame, depth + 1);
    const char *module = at.module ? basename(at.module) : "unknown";
    bool brackets = !at.function && *module != '[';
    fputs(brackets ? ";[" : ";", out);
    put_name(out, at.function ? at.function : module);
    fputs(brackets ? "]" : "", out);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct stack *)a)->folded, ((const struct stack *)b)->folded);
}

static void count_stack(void **tree, char *folded, unsigned long count)
{
    struct stack *stack = allocated(calloc(1, sizeof *stack));
    stack->folded = folded;
    struct stack *kept = *(struct stack **)allocated(tsearch(stack, tree, by_text));
    kept->count += count;
    if (kept != stack) {
        free(folded);
        free(stack);
    }
}

/* Some of what a runtime publishes is not on disk until it ends: the JVM writes its perf map then, and
 * V8 and CPython buffer their jitdumps. A frame that has the time of its sample can wait without harm. */
static bool has_time(const outwards_frame *frame)
{
    return frame->flags >> 16;
}

static bool is_unknown(outwards_space *space, const outwards_frame *frame)
{
    outwards_location at = { .size = sizeof at };
    check(outwards_lookup(space, frame, 0, &at));
    return !at.module && !at.function;
}

/* Keeps a sample whose unwind tables may be yet to come. */
static void hold(struct process *process, const union record *record)
{
    struct held *held = allocated(malloc(sizeof *held));
    *held = (struct held){ memcpy(allocated(malloc(sizeof *record)), record, record->header.size), process->held };
    process->held = held;
    held_count++;
}

static void add_sample(struct process *process, const union record *record, bool may_hold)
{
    /* The ABI, the registers, the size of the copy, the copy and its valid size. */
    const uint64_t *words = record->words + 3;
    if (words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return;
    const uint64_t *copy = words + 1 + __builtin_popcountll(REGISTERS) + 1;
    outwards_sample sample = {
        .size = sizeof sample, .abi = words[0], .mask = REGISTERS, .registers = words + 1,
        .stack = copy, .stack_size = copy[-1] ? copy[copy[-1] / 8] : 0,
    };
    outwards_walk_options options = { .size = sizeof options, .time = record->words[2] };
    static outwards_frame frames[MOST_FRAMES];
    size_t count, length;
    int end = outwards_trace_sample(process->space, &sample, &options, frames, MOST_FRAMES, &count);
    check(end);
    for (size_t i = 0; may_hold && i < count; i++) {
        if (has_time(&frames[i]) && is_unknown(process->space, &frames[i])) {
            hold(process, record);
            return;
        }
    }

    char *folded;
    FILE *out = allocated(open_memstream(&folded, &length));
    put_name(out, process->name);
    if (end != OUTWARDS_END_OUTERMOST)
        fputs(";[incomplete]", out);
    while (count-- > 0) {
        const outwards_frame *frame = &frames[count];
        if (has_time(frame) || is_unknown(process->space, frame))
            fprintf(out, "\t%" PRIx64 " %" PRIx64 "\t", frame->address, frame->flags);
        else
            put_frame(out, process->space, frame, 0);
    }
    fclose(out);
    count_stack(strchr(folded, '\t') ? &process->unfinished : &stacks, folded, 1);
}

/* Walks the samples that were held, and names the frames that stand between tabs. */
static void finish_stacks(struct process *process)
{
    if (process->space)
        outwards_refresh_code(process->space);
    for (struct held *held; (held = process->held); held_count--) {
        add_sample(process, held->record, false);
        process->held = held->next;
        free(held->record);
        free(held);
    }
    while (process->unfinished) {
        struct stack *stack = *(struct stack **)process->unfinished;
        tdelete(stack, &process->unfinished, by_text);
        char *folded, *rest = stack->folded;
        size_t length;
        FILE *out = allocated(open_memstream(&folded, &length));
        while (fputs(strsep(&rest, "\t"), out), rest) {
            outwards_frame frame;
            sscanf(strsep(&rest, "\t"), "%" SCNx64 " %" SCNx64, &frame.address, &frame.flags);
            put_frame(out, process->space, &frame, 0);
        }
        fclose(out);
        count_stack(&stacks, folded, stack->count);
        free(stack->folded);
        free(stack);
    }
}

static void print_stack(const void *node, VISIT visit, int depth)
{
    const struct stack *stack = *(struct stack *const *)node;
    if (visit == postorder || visit == leaf)
        printf("%s %lu\n", stack->folded, stack->count);
    (void)depth;
}

/* ---- perf's records ---- */

static void handle(const union record *record)
{
    uint32_t pid = record->ids[2], other = record->ids[3];
    uint64_t time = record->words[record->header.size / 8 - 1]; /* Of any record but a sample. */
    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        add_sample(find_process(pid), record, held_count < MOST_HELD);
        break;
    case PERF_RECORD_MMAP:
        add_mapping(find_process(pid), record->words + 2, (const char *)(record->words + 5));
        break;
    case PERF_RECORD_COMM:
        if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
            struct process *process = find_process(pid);
            reset(process, NULL);
            identify(process, time);
            snprintf(process->name, sizeof process->name, "%.15s", (const char *)(record->words + 2));
        }
        break;
    case PERF_RECORD_FORK:
        if (pid == other) {
            find_process(pid)->threads++;
        } else {
            reset(find_process(pid), find_process(other));
            identify(find_process(pid), time);
        }
        break;
    case PERF_RECORD_EXIT:
        end_thread(find_process(pid));
        break;
    case PERF_RECORD_LOST:
        lost += record->words[2];
        break;
    }
}

/* A ring holds a few milliseconds of samples, and the first names from a file take longer. So the
 * records wait in a pipe, as pointers, for a thread of their own. */
static int queue[2];

static void *handle_queued(void *unused)
{
    for (union record *record; read(queue[0], &record, sizeof record) > 0; free(record))
        handle(record);
    return unused;
}

static uint64_t ring_word(const struct perf_event_mmap_page *ring, uint64_t index)
{
    const uint64_t *words = (const uint64_t *)((const char *)ring + ring->data_offset);
    return words[(ring->data_tail / 8 + index) % (RING_BYTES / 8)];
}

/* The time of a ring's oldest record, which a sample has third and all others last. */
static uint64_t next_time(struct perf_event_mmap_page *ring)
{
    if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) == ring->data_tail)
        return UINT64_MAX;
    union { uint64_t word; struct perf_event_header header; } first = { ring_word(ring, 0) };
    return ring_word(ring, first.header.type == PERF_RECORD_SAMPLE ? 2 : first.header.size / 8 - 1);
}

/* Handles what has happened so far, in order: a sample may need a mapping from another ring. */
static void drain(struct perf_event_mmap_page **rings, int count)
{
    for (uint64_t until = now(CLOCK_MONOTONIC);;) {
        struct perf_event_mmap_page *ring = NULL;
        uint64_t oldest = until;
        for (int i = 0; i < count; i++) {
            uint64_t time = next_time(rings[i]);
            if (time < oldest)
                oldest = time, ring = rings[i];
        }
        if (!ring)
            return;
        union record *record = allocated(malloc(sizeof *record));
        record->words[0] = ring_word(ring, 0);
        for (int i = 1; i < record->header.size / 8; i++)
            record->words[i] = ring_word(ring, i);
        __atomic_store_n(&ring->data_tail, ring->data_tail + record->header.size, __ATOMIC_RELEASE);
        if (write(queue[1], &record, sizeof record) < 0)
            err(1, "cannot queue a record");
    }
}

/* An event that children inherit needs a ring on each processor. Returns how many there are. */
static int open_rings(pid_t child, int cpus, struct pollfd *events, struct perf_event_mmap_page **rings)
{
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = 1000000000 / HERTZ,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = REGISTERS, .sample_stack_user = STACK_BYTES,
        .disabled = 1, .enable_on_exec = 1, .inherit = 1, .exclude_kernel = 1, .exclude_hv = 1,
        .mmap = 1, .comm = 1, .comm_exec = 1, .task = 1, .sample_id_all = 1,
        .use_clockid = 1, .clockid = CLOCK_MONOTONIC, .watermark = 1, .wakeup_watermark = RING_BYTES / 8,
    };
    int count = 0;
    for (int cpu = 0; cpu < cpus; cpu++) {
        int event = syscall(SYS_perf_event_open, &attributes, child, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (event < 0 && errno == ENODEV) /* The processor is offline. */
            continue;
        if (event < 0)
            err(1, "perf_event_open (see /proc/sys/kernel/perf_event_paranoid)");
        events[count] = (struct pollfd){ .fd = event, .events = POLLIN };
        rings[count] = mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
        if (rings[count++] == MAP_FAILED)
            err(1, "cannot map a ring (see /proc/sys/kernel/perf_event_mlock_kb)");
    }
    return count;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: sampler PROGRAM [ARG...]");
    int gate[2];
    pid_t child = pipe(gate) ? -1 : fork();
    if (child < 0)
        err(1, "cannot start a process");
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &(char){ 0 }, 1) != 1)
            _exit(1);
        close(gate[0]);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[1], argv + 1);
        err(127, "cannot run %s", argv[1]);
    }

    int cpus = sysconf(_SC_NPROCESSORS_CONF), status;
    struct pollfd events[cpus];
    struct perf_event_mmap_page *rings[cpus];
    int count = open_rings(child, cpus, events, rings);
    pthread_t handler;
    if (pipe(queue) || (errno = pthread_create(&handler, NULL, handle_queued, NULL)))
        err(1, "cannot start a thread");
    signal(SIGINT, SIG_IGN); /* Ctrl-C ends the program, and the stacks so far are printed. */
    signal(SIGCHLD, SIG_DFL);
    if (write(gate[1], "", 1) != 1)
        err(1, "cannot start the program");
    for (bool has_ended = false; !has_ended; drain(rings, count)) {
        poll(events, count, 100);
        has_ended = waitpid(child, &status, WNOHANG) == child;
    }
    close(queue[1]);
    pthread_join(handler, NULL);

    while (processes)
        end_thread(*(struct process **)processes);
    twalk(stacks, print_stack);
    if (lost)
        warnx("%llu records were lost", lost);
    if (fflush(stdout))
        err(1, "cannot write");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
