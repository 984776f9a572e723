/* Runs each workload at two sizes, the second ten times the first, each time in a new process. */
#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <outwards.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

enum { TURNS = 3, BATCHES = 9, IN_USE = 100, BASE = 0x10000000 };

static double cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* Nanoseconds for one call, in the best batch. Each call gets the next number. */
static double time_each(int calls, void (*call)(int))
{
    double best = 1e18;
    for (int batch = 0, next = 0; batch < BATCHES; batch++) {
        double start = cpu_time();
        for (int i = 0; i < calls; i++)
            call(next++);
        double each = (cpu_time() - start) / calls;
        best = each < best ? each : best;
    }
    return best;
}

static double peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024.0;
}

static void look_up(const outwards_space *space, outwards_frame frame)
{
    outwards_location at = { .size = sizeof at };
    REQUIRE(outwards_lookup(space, &frame, 0, &at) == OUTWARDS_OK && at.function);
}

/* Writes build `number` of a plugin to a file called after `copy`, and returns its path. */
static const char *make_build(const char *plugin, uint64_t number, int copy)
{
    static char bytes[1 << 18], path[64];
    snprintf(path, sizeof path, "./copies/%d.so", copy);
    int in = open(plugin, O_RDONLY), out = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
    ssize_t size = read(in, bytes, sizeof bytes);
    REQUIRE(size > 0);
    for (char *mark; (mark = memmem(bytes, size, "growthmk", 8));)
        memcpy(mark, &(uint64_t){ ~number }, 8);
    REQUIRE(write(out, bytes, size) == size && close(in) == 0 && close(out) == 0);
    return path;
}

/* ---- Libraries ---- */

typedef int entry_function(int (*call)(void));
static entry_function *entries[IN_USE];
static outwards_frame entry_frames[IN_USE];
static _Thread_local outwards_frame frames[32];

static NOINLINE int take_trace(void)
{
    size_t count;
    REQUIRE(outwards_trace(NULL, frames, COUNT(frames), &count) == OUTWARDS_END_OUTERMOST);
    return 0;
}

static void load_libraries(const char *plugin, int count)
{
    for (int i = 0; i < count; i++) {
        entry_function *entry = load_symbol(make_build(plugin, i, i), "entry", NULL);
        entry(take_trace);
        look_up(NULL, frames[1]);
        entries[i * IN_USE / count] = entry;
        entry_frames[i * IN_USE / count] = frames[1];
    }
}

static void trace_library(int i) { entries[i % IN_USE](take_trace); }
static void name_library(int i) { look_up(NULL, entry_frames[i % IN_USE]); }

static double trace_with_ids(int count) { return load_libraries("with-id.so", count), time_each(5000, trace_library); }
static double trace_without_ids(int count) { return load_libraries("no-id.so", count), time_each(5000, trace_library); }
static double name_with_ids(int count) { return load_libraries("with-id.so", count), time_each(5000, name_library); }
static double name_without_ids(int count) { return load_libraries("no-id.so", count), time_each(5000, name_library); }

static double memory_of_reloads(int count)
{
    for (int i = 0; i < count; i++) {
        void *handle;
        const char *path = make_build("with-id.so", 0, i);
        ((entry_function *)load_symbol(path, "entry", &handle))(take_trace);
        look_up(NULL, frames[1]);
        REQUIRE(dlclose(handle) == 0 && unlink(path) == 0);
    }
    return peak_memory();
}

/* ---- Files and processes ---- */

static outwards_space *space;
static int first_file;

static void add_mapping(uint64_t start, const char *path)
{
    outwards_mapping mapping = { .size = sizeof mapping, .start = start, .length = 16 << 20, .path = path };
    REQUIRE(outwards_space_add_mapping(space, &mapping) == OUTWARDS_OK);
}

static void create_space(const char *root, outwards_session *session)
{
    outwards_space_options options = { .size = sizeof options, .root = root, .session = session };
    REQUIRE(outwards_space_create(outwards_space_arch(NULL), &options, &space) == OUTWARDS_OK);
}

static void add_file(int i)
{
    char path[64];
    snprintf(path, sizeof path, "./copies/%d.so", first_file + i);
    add_mapping((first_file + i + 1ull) << 24, path);
}

static double add_new_file(int count)
{
    for (int i = 0; i < count + BATCHES * 10; i++)
        make_build("with-id.so", i, i);
    create_space(NULL, NULL);
    for (int i = 0; i < count; i++)
        add_file(i);
    first_file = count;
    return time_each(10, add_file);
}

static double memory_of_sessions(int count)
{
    for (int i = 0; i < count; i++) {
        outwards_session *session;
        REQUIRE(outwards_session_create(&session) == OUTWARDS_OK);
        create_space(NULL, session);
        add_mapping(BASE, make_build("with-id.so", i, 0));
        outwards_location at = { .size = sizeof at };
        for (uint64_t address = BASE; address < BASE + 0x2000; address += 0x100)
            outwards_lookup(space, &(outwards_frame){ address, OUTWARDS_FRAME_EXACT }, 0, &at);
        outwards_space_destroy(space);
        outwards_session_release(session);
    }
    return peak_memory();
}

/* A process with a root of its own names an address in the C library. Its space stays. */
static void add_process(int unused UNUSED)
{
    static int count;
    char root[64];
    Dl_info libc;
    void *function = dlsym(RTLD_DEFAULT, "qsort");
    snprintf(root, sizeof root, "copies/root-%d", count++);
    unlink(root);
    REQUIRE(dladdr(function, &libc) && symlink("/", root) == 0);
    create_space(root, NULL);
    add_mapping(BASE, libc.dli_fname);
    look_up(space, (outwards_frame){ BASE + ((char *)function - (char *)libc.dli_fbase), OUTWARDS_FRAME_EXACT });
}

static double memory_of_processes(int count)
{
    for (int i = 0; i < count; i++)
        add_process(i);
    return peak_memory();
}

static double add_new_process(int count) { return memory_of_processes(count), time_each(10, add_process); }

/* ---- Registrations ---- */

static outwards_registration **registrations;
static int registered;

static void register_function(int i)
{
    char name[32];
    snprintf(name, sizeof name, "function %d", i);
    outwards_code code = { .size = sizeof code, .name = name, .start = BASE + 16 * i, .length = 16 };
    REQUIRE(outwards_register_code(&code, &registrations[i]) == OUTWARDS_OK);
}

static void register_functions(int count)
{
    REQUIRE((registrations = calloc(registered = count, sizeof *registrations)));
    for (int i = 0; i < count; i++) {
        register_function(i);
        look_up(NULL, (outwards_frame){ BASE + 16 * i, OUTWARDS_FRAME_EXACT });
    }
}

static int in_use(int i) { return i * 37 % IN_USE * (registered / IN_USE); }
static void name_function(int i) { look_up(NULL, (outwards_frame){ BASE + 16 * in_use(i), OUTWARDS_FRAME_EXACT }); }

static void replace_function(int i)
{
    outwards_unregister_code(registrations[in_use(i)]);
    register_function(in_use(i));
}

static double name_registered(int count) { return register_functions(count), time_each(5000, name_function); }
static double replace_registered(int count) { return register_functions(count), time_each(300, replace_function); }

/* ---- Threads ---- */

static pthread_barrier_t gate;
static double (*thread_work)(void);

static void *run_thread(void *result)
{
    pthread_barrier_wait(&gate);
    *(double *)result = thread_work();
    pthread_barrier_wait(&gate);
    return NULL;
}

/* The mean of their results. */
static double run_threads(int count, double (*work)(void))
{
    pthread_t threads[count];
    double results[count], sum = 0;
    thread_work = work;
    pthread_barrier_init(&gate, NULL, count);
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run_thread, &results[i]) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL), sum += results[i];
    return sum / count;
}

static void trace_once(int unused UNUSED) { take_trace(); }
static double time_traces(void) { return time_each(500, trace_once); }
static double name_qsort(void) { return look_up(NULL, (outwards_frame){ (uintptr_t)qsort, OUTWARDS_FRAME_EXACT }), 0; }
static double trace_in_threads(int count) { return run_threads(count, time_traces); }
static double memory_of_herd(int count) { return run_threads(count, name_qsort), peak_memory(); }

static const struct workload {
    const char *what, *among, *unit;
    int size;
    double (*measure)(int size);
} workloads[] = {
    { "A trace through a library", "libraries", "ns", 100, trace_with_ids },
    { "The same without build ids", "libraries", "ns", 100, trace_without_ids },
    { "A lookup in a library", "libraries", "ns", 100, name_with_ids },
    { "The same without build ids", "libraries", "ns", 100, name_without_ids },
    { "Adding a mapping of a new file", "files", "ns", 200, add_new_file },
    { "A new space, its mapping and a name", "processes", "ns", 100, add_new_process },
    { "Naming a registered function", "registrations", "ns", 10000, name_registered },
    { "Replacing a registered function", "registrations", "ns", 10000, replace_registered },
    { "A trace", "threads", "ns", 20, trace_in_threads },
    { "Memory, with one C library in all", "processes", "MiB", 100, memory_of_processes },
    { "Memory, with one plugin from new files", "loads", "MiB", 200, memory_of_reloads },
    { "Memory, with a new file in each", "released sessions", "MiB", 200, memory_of_sessions },
    { "Memory, when all name their first address", "threads", "MiB", 20, memory_of_herd },
};

static double in_new_process(const struct workload *workload, int size)
{
    double *result = mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(result != MAP_FAILED);
    pid_t child = fork();
    if (child == 0) {
        *result = workload->measure(size);
        _exit(0);
    }
    check_child(child);
    return *result;
}

int main(void)
{
    mkdir("copies", 0700);
    puts("| | Among | Cost | At ten times as many | Ratio |\n|---|---|--:|--:|--:|");
    for (const struct workload *it = workloads; it < workloads + COUNT(workloads); it++) {
        double best[2] = { 1e18, 1e18 };
        for (int turn = 0; turn < 2 * TURNS; turn++) {
            double cost = in_new_process(it, turn % 2 ? 10 * it->size : it->size);
            best[turn % 2] = cost < best[turn % 2] ? cost : best[turn % 2];
        }
        int digits = strcmp(it->unit, "MiB") == 0;
        printf("| %s | %d %s | %.*f %s | %.*f %s | %.1f%s |\n", it->what, it->size, it->among, digits, best[0],
               it->unit, digits, best[1], it->unit, best[1] / best[0], best[1] > 2 * best[0] ? ", over the target of 2" : "");
    }
}
