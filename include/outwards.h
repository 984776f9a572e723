/*
 * The native interface of outwards: stack traces for Linux.
 *
 * Calls return 0 or a reason for which a walk ended, or else a negative error. Later versions may
 * add reasons and errors. A struct that begins with `size` may grow: set that to its `sizeof`, and
 * zero the fields that you do not use. Any thread may make any call, unless its comment says more.
 */

#ifndef OUTWARDS_H
#define OUTWARDS_H

/* Generated from the Rust sources by `make headers`. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Success. Errors are negative, and the reasons for which a walk ends are positive.
#define OUTWARDS_OK 0

// A pointer that must be given is NULL, or a value is out of range.
#define OUTWARDS_ERROR_ARGUMENT -1

// A struct's `size` is too small, or it sets a field or a flag that this version does not know.
#define OUTWARDS_ERROR_UNSUPPORTED -2

// Memory is exhausted.
#define OUTWARDS_ERROR_NO_MEMORY -3

// The instruction pointer or the stack pointer is not among the given registers.
#define OUTWARDS_ERROR_MISSING_REGISTER -4

// An unwind table is unreadable or malformed.
#define OUTWARDS_ERROR_BAD_TABLE -5

// The architecture is unknown, or a 64-bit sample was given for a 32-bit space.
#define OUTWARDS_ERROR_ARCH -6

// The mapping overlaps one that the space has.
#define OUTWARDS_ERROR_OVERLAP -7

// A file or a folder was not found.
#define OUTWARDS_ERROR_FILE_MISSING -8

// A file is there, but cannot be opened or mapped.
#define OUTWARDS_ERROR_FILE_UNREADABLE -9

// A file is truncated, corrupt or not an ELF file.
#define OUTWARDS_ERROR_FILE_CORRUPT -10

// A file has another build id, or no segment at the mapping's offset.
#define OUTWARDS_ERROR_FILE_MISMATCH -11

// A file is for another architecture than the space.
#define OUTWARDS_ERROR_FILE_ARCH -12

// A file is not an ELF core file. A compressed one must be unpacked first.
#define OUTWARDS_ERROR_NOT_CORE -13

// Writing to the file descriptor failed.
#define OUTWARDS_ERROR_OUTPUT -14

// The text has no JSON report, or one that is damaged or too large.
#define OUTWARDS_ERROR_NOT_REPORT -15

// The report's format is that of a later version of the library.
#define OUTWARDS_ERROR_REPORT_VERSION -16

// The system refused a signal handler, or it has been put in front of four others already.
#define OUTWARDS_ERROR_HANDLER -17

// There is no such process, or it has ended.
#define OUTWARDS_ERROR_NO_PROCESS -18

// The system does not let this process trace that one.
#define OUTWARDS_ERROR_PERMISSION -19

// The last frame has no caller: the trace is whole.
#define OUTWARDS_END_OUTERMOST 1

// There are more frames than there was room for.
#define OUTWARDS_END_BUFFER_FULL 2

// Nothing tells how to reach the last frame's caller.
#define OUTWARDS_END_NO_RULE 3

// The last frame leads to memory that is unreadable or outside the given bounds.
#define OUTWARDS_END_UNREADABLE 4

// The frames lead round in a circle.
#define OUTWARDS_END_NO_PROGRESS 5

// Reaching the last frame's caller takes a register that was not given or not saved.
#define OUTWARDS_END_UNKNOWN_REGISTER 6

// The copy of the stack, or the core file, ends before the last frame's caller.
#define OUTWARDS_END_STACK_TRUNCATED 7

// The last frame is in another process's code, whose mapping or file is missing or wrong.
#define OUTWARDS_END_NO_FILE 8

// The address is to be looked up as it is. Without this flag it is a return address, and the
// call lies just before it.
#define OUTWARDS_FRAME_EXACT 1

// The frame is the code to which a signal handler returns. The next one was interrupted.
#define OUTWARDS_FRAME_SIGNAL_TRAMPOLINE 2

// An interpreter has given the frame, and the next native one runs it. The address is exact.
#define OUTWARDS_FRAME_INTERPRETED 4

// The instruction pointer of the given context or registers is a return address, as after
// `getcontext` or in a parked coroutine, and not an interrupted instruction.
#define OUTWARDS_WALK_FROM_RETURN_ADDRESS 1

// For people: numbered and aligned, with recursion folded. A terminal also gets a source line,
// and colour unless `NO_COLOR` is set.
#define OUTWARDS_FORMAT_TEXT 0

// One object on one line, which `outwards_print_stored` reads.
#define OUTWARDS_FORMAT_JSON 1

// Valgrind's `at` and `by` lines.
#define OUTWARDS_FORMAT_VALGRIND 2

// Valgrind's `stack` and `frame` elements.
#define OUTWARDS_FORMAT_XML 3

// Goes on past `main` or the thread's first function.
#define OUTWARDS_PRINT_ALL_FRAMES 1

// Stands for `SIGSEGV`, `SIGBUS`, `SIGILL`, `SIGFPE`, `SIGABRT`, `SIGTRAP` and `SIGSYS`.
#define OUTWARDS_FATAL_SIGNALS 0

// Adds the traces of all other threads to a report. `OUTWARDS_PRINT_` bits stay below this one.
#define OUTWARDS_REPORT_ALL_THREADS 65536

// The frame is the one at which the walk began.
#define OUTWARDS_SOURCE_START 0

// The frame was interrupted, and the kernel saved its registers.
#define OUTWARDS_SOURCE_SIGNAL_FRAME 1

// A table that was registered for generated code.
#define OUTWARDS_SOURCE_REGISTERED 2

// A module's `.eh_frame`.
#define OUTWARDS_SOURCE_EH_FRAME 3

// A module's `.debug_frame`.
#define OUTWARDS_SOURCE_DEBUG_FRAME 4

// Reading the instructions of code that has no table.
#define OUTWARDS_SOURCE_INSTRUCTIONS 5

// The frame pointer.
#define OUTWARDS_SOURCE_FRAME_POINTER 6

// The info tables of code that GHC compiled.
#define OUTWARDS_SOURCE_HASKELL 7

// A module's `.ARM.exidx`.
#define OUTWARDS_SOURCE_ARM_EXIDX 8

// The table of code that Go compiled.
#define OUTWARDS_SOURCE_GO 9

// The link register, on processors that have one.
#define OUTWARDS_REGISTER_LINK 60

// The frame pointer.
#define OUTWARDS_REGISTER_FP 61

// The stack pointer.
#define OUTWARDS_REGISTER_SP 62

// The instruction pointer.
#define OUTWARDS_REGISTER_IP 63

// An architecture is `e_machine | EI_CLASS << 16 | EI_DATA << 24` of its ELF files.
#define OUTWARDS_ARCH_X86_64 16908350

#define OUTWARDS_ARCH_I386 16842755

#define OUTWARDS_ARCH_AARCH64 16908471

#define OUTWARDS_ARCH_ARM 16842792

#define OUTWARDS_ARCH_PPC64LE 16908309

#define OUTWARDS_ARCH_PPC64 33685525

#define OUTWARDS_ARCH_PPC 33619988

#define OUTWARDS_ARCH_S390X 33685526

#define OUTWARDS_ARCH_RISCV64 16908531

// The mapping takes the place of whatever it overlaps, as with `mmap`. perf's records need this,
// since they do not report unmapping.
#define OUTWARDS_MAPPING_REPLACE 1

// The mapping is known not to be executable. No such mapping is needed for unwinding.
#define OUTWARDS_MAPPING_DATA 2

// `PERF_SAMPLE_REGS_ABI_32`
#define OUTWARDS_SAMPLE_ABI_32 1

// `PERF_SAMPLE_REGS_ABI_64`
#define OUTWARDS_SAMPLE_ABI_64 2

// An interpreter, to be removed with `outwards_unregister_interpreter`.
typedef struct outwards_interpreter outwards_interpreter;

// A registration, to be removed with `outwards_unregister_code`.
typedef struct outwards_registration outwards_registration;

// Owns the files of the spaces that are made in it, with their symbols, rules and the strings that
// lookups give. A file is read once, whichever spaces map it and under whatever paths. Spaces that
// are made without a session share one that lasts as long as the process. Any number of threads
// may use a session at once.
typedef struct outwards_session outwards_session;

// The address space of another process: one that was sampled, one that dumped core, or a live one. To
// look up, to print and to walk from registers, NULL means this process. Any number of threads may make
// the calls that take a `const` space at once, but none while it is being changed. No call is
// async-signal-safe with a space that is not NULL.
typedef struct outwards_space outwards_space;

// How to walk. Set `size` and leave zero what you do not need. NULL stands for all zeros.
typedef struct outwards_walk_options {
  // `sizeof(outwards_walk_options)`
  size_t size;
  // How many of the innermost frames to leave out.
  size_t skip;
  // `OUTWARDS_WALK_` bits.
  uint64_t flags;
  // The lowest stack address that may be read.
  uint64_t stack_start;
  // One past the highest stack address that may be read, or 0 for no limit.
  uint64_t stack_end;
  // With registers of another process: a copy of its memory from `stack_start` up to
  // `stack_end`. Otherwise NULL.
  const void *stack_copy;
  // For another process: when the stack was sampled, in nanoseconds of `CLOCK_MONOTONIC`, or 0 for
  // now. It tells which of a jitdump's functions was at an address.
  uint64_t time;
} outwards_walk_options;

// One frame of a trace.
typedef struct outwards_frame {
  uint64_t address;
  // `OUTWARDS_FRAME_` bits. Later versions may add others. The upper 48 bits tell which library
  // of this process the frame was in, so that it keeps its names after `dlclose`; with zeros
  // there, it is named from whatever is at its address now. In a process with a jitdump, they have
  // the time of the sample instead, for a frame in generated code.
  uint64_t flags;
} outwards_frame;

// Some of a frame's registers. The integer registers have their DWARF numbers. The four
// `OUTWARDS_REGISTER_` numbers are further names that work on every processor, and prevail.
typedef struct outwards_registers {
  // Bit n is set if `values[n]` is known.
  uint64_t mask;
  uint64_t values[64];
} outwards_registers;

// A thread's registers and a copy of its stack, as `perf_event_open` records them.
typedef struct outwards_sample {
  // `sizeof(outwards_sample)`
  size_t size;
  // `OUTWARDS_SAMPLE_ABI_32` or `_64`. perf gives 0 for a sample without user registers.
  uint64_t abi;
  // Bit n is set if perf's register n is given: the event's `sample_regs_user`.
  uint64_t mask;
  // One value for each bit of the mask, lowest first, in the host's byte order.
  const uint64_t *registers;
  // The bytes from the stack pointer up, as the process had them.
  const void *stack;
  // How many of them are valid: perf's `dyn_size`.
  size_t stack_size;
} outwards_sample;

// One function that is active in a frame. What is unknown is NULL or 0. The strings and the build
// id last as long as the space's session, and without one as long as the process. They come
// from files, so they may hold any bytes.
typedef struct outwards_location {
  // `sizeof(outwards_location)`, set by the caller.
  size_t size;
  // The function's name, demangled if it is C++, Rust or Haskell.
  const char *function;
  // The function's name as the linker knows it.
  const char *symbol;
  // The run-time address of the symbol. An inlined call has none.
  uint64_t start;
  // The source file.
  const char *file;
  // 0 also for code that the compiler has merged from several lines of `file`.
  uint32_t line;
  uint32_t column;
  // The path under which the program or library was loaded.
  const char *module;
  // The link-time address that was looked up, as `addr2line` takes it for the module's file.
  uint64_t offset;
  const uint8_t *build_id;
  size_t build_id_size;
  // If a name, a line or the inlined calls are unknown: what is missing or unreadable.
  const char *problem;
  // Whether the function was inlined into the one at the next depth.
  bool inlined;
} outwards_location;

// How to print. Set `size` and leave zero what you do not need. NULL stands for all zeros.
typedef struct outwards_print_options {
  // `sizeof(outwards_print_options)`
  size_t size;
  // An `OUTWARDS_FORMAT_` value.
  uint32_t format;
  // `OUTWARDS_PRINT_` bits.
  uint32_t flags;
} outwards_print_options;

// How to report signals. Set `size` and leave zero what you do not need. NULL stands for all zeros.
typedef struct outwards_report_options {
  // `sizeof(outwards_report_options)`
  size_t size;
  // An `OUTWARDS_FORMAT_` value.
  uint32_t format;
  // `OUTWARDS_PRINT_` and `OUTWARDS_REPORT_` bits.
  uint32_t flags;
  // A file to append to, with `%p` for the process id and `%%` for `%`. It is copied.
  const char *path;
  // Without a path: the file descriptor to write to, or 0 for standard error.
  int64_t descriptor;
} outwards_report_options;

// A walk in progress. It holds no resource, and a copy goes on from the same place. It is valid
// while the frames that it has yet to reach are, and while its space is unchanged.
typedef struct outwards_cursor {
  uint64_t opaque[256];
} outwards_cursor;

// The place in the source of a function's code, from an offset up to the next line's.
typedef struct outwards_code_line {
  // From the start of the function.
  uint64_t offset;
  // NULL for the file of the element before.
  const char *file;
  uint32_t line;
  // 0 if it is unknown.
  uint32_t column;
} outwards_code_line;

// Code that was generated at run time, or an interpreter's bytecode. Give a name, a table or both.
typedef struct outwards_code {
  // `sizeof(outwards_code)`
  size_t size;
  // The name of the code from `start` to `start + length`, or NULL.
  const char *name;
  uint64_t start;
  uint64_t length;
  // CIEs and FDEs in the format of `.eh_frame`, or NULL. Each FDE says which code it covers.
  const void *eh_frame;
  // The table's size in bytes, or 0 if it ends with a length of zero.
  size_t eh_frame_size;
  // In any order, or NULL. They need a name.
  const struct outwards_code_line *lines;
  size_t line_count;
  // The address from which the table's relative pointers count, or 0 for `eh_frame` itself. Any
  // other needs `eh_frame_size`.
  uint64_t eh_frame_address;
} outwards_code;

// What an interpreter is asked: which of its calls does this native frame run? Later versions may
// add fields at the end.
typedef struct outwards_interpreter_query {
  // An address within the instruction that the native frame is at.
  uint64_t native_address;
  // The native frame's local variables lie from here up to `stack_end`.
  uint64_t stack_start;
  uint64_t stack_end;
  // The interpreter's own place in its calls. It is NULL at first, and stays as it was left
  // throughout a walk.
  const void *position;
  // The kernel's id of the thread whose stack is walked, or 0 for the calling thread.
  int32_t thread;
} outwards_interpreter_query;

// Returns where the next call stands that the native frame runs, innermost first, or 0 if it runs no
// more. That is an address in code that was given to `outwards_register_code`, such as bytecode.
// It must be async-signal-safe and take no trace. A crash report calls it on a stack of its own, for
// any thread, and survives a fault in it.
typedef uint64_t (*outwards_interpreter_callback)(void *data,
                                                  struct outwards_interpreter_query *query);

// Where a space's files are. NULL stands for all zeros.
typedef struct outwards_space_options {
  // `sizeof(outwards_space_options)`
  size_t size;
  // The folder that stands for the process's `/`, or NULL for our own.
  const char *root;
  // For a core file: where the program is now, or NULL. It is not under `root`.
  const char *program;
  // The session that keeps the files, or NULL for the one that lasts as long as the process.
  const struct outwards_session *session;
} outwards_space_options;

// A range of addresses, and the file that is mapped there.
typedef struct outwards_mapping {
  // `sizeof(outwards_mapping)`
  size_t size;
  uint64_t start;
  uint64_t length;
  // The offset in the file of the byte at `start`.
  uint64_t file_offset;
  // The path as the process knew it. NULL, `//anon` or a name such as `[heap]` is memory without
  // a file. `[vdso]` needs its `contents` or its build id.
  const char *path;
  // The file's build id, or NULL. With one, no other file is used, and the file is also looked
  // for by it.
  const uint8_t *build_id;
  size_t build_id_size;
  // The whole file, or NULL to find it on disk. It is copied.
  const void *contents;
  size_t contents_size;
  // `OUTWARDS_MAPPING_` bits.
  uint64_t flags;
} outwards_mapping;

// A thread of a core file or of a live process.
typedef struct outwards_thread {
  // `sizeof(outwards_thread)`, set by the caller.
  size_t size;
  int32_t id;
  // In a core file, the signal that ended the process; the first thread took it. Otherwise 0.
  int32_t signal;
  // For `outwards_trace_registers` and `outwards_cursor_init_registers`.
  struct outwards_registers registers;
} outwards_thread;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Describes an error or the end of a walk, in a static string. Async-signal-safe.
const char *outwards_strerror(int status);

// Stores up to `capacity` frames of the calling thread, innermost first, and their number in
// `*count`. The first is the function that makes this call. Returns why the walk ended
// (`OUTWARDS_END_`), or an error. Async-signal-safe, the first call included.
int outwards_trace(const struct outwards_walk_options *options,
                   struct outwards_frame *frames,
                   size_t capacity,
                   size_t *count);

// Like `outwards_trace`, from the `ucontext_t` that a signal handler gets as its third argument.
// The first frame is the interrupted instruction.
int outwards_trace_context(const void *context,
                           const struct outwards_walk_options *options,
                           struct outwards_frame *frames,
                           size_t capacity,
                           size_t *count);

// Like `outwards_trace`, from the registers that the caller knows: the instruction pointer and
// the stack pointer at least, and best also the frame pointer and the link register. The stack
// must not change during the call; the options can bound it. In a space without memory of
// its own, they also give a copy of it.
int outwards_trace_registers(const struct outwards_space *space,
                             const struct outwards_registers *registers,
                             const struct outwards_walk_options *options,
                             struct outwards_frame *frames,
                             size_t capacity,
                             size_t *count);

// Like `outwards_trace`, for a sample of the process whose mappings `space` has. The first frame is
// the sampled instruction. Any number of threads may do this at once.
int outwards_trace_sample(const struct outwards_space *space,
                          const struct outwards_sample *sample,
                          const struct outwards_walk_options *options,
                          struct outwards_frame *frames,
                          size_t capacity,
                          size_t *count);

// Describes one of the functions that are active in `frame`. Depth 0 is the innermost and always
// exists; while `location->inlined` is set, there is another depth. Set `location->size` first.
// Returns 0, also when nothing is known of the address, or an error. Async-signal-safe for this
// process, the first call included.
int outwards_lookup(const struct outwards_space *space,
                    const struct outwards_frame *frame,
                    size_t depth,
                    struct outwards_location *location);

// Describes all functions that are active in `frame_count` frames. The locations follow the order
// of the frames: for each, its inlined calls, innermost first, and then one whose `inlined` is
// false. Stores the first `capacity` of them, and sets `*count` to how many there are in all, which
// may be more. Set `locations[0].size` first, unless `capacity` is 0; it serves for every element.
// Returns 0 or an error. Async-signal-safe for this process, the first call included.
int outwards_lookup_frames(const struct outwards_space *space,
                           const struct outwards_frame *frames,
                           size_t frame_count,
                           struct outwards_location *locations,
                           size_t capacity,
                           size_t *count);

// Names `count` frames and prints them to a file descriptor. `end` is what the walk returned, so
// that a short trace says so, or 0 if that is unknown. Writing waits and raises signals as
// `write` does. Returns 0 or an error. Async-signal-safe for this process, the first call included.
int outwards_print(const struct outwards_space *space,
                   const struct outwards_frame *frames,
                   size_t count,
                   int end,
                   const struct outwards_print_options *options,
                   int descriptor);

// Prints the stored JSON reports or traces in `size` bytes of text, with the names that can be
// found now. They may be indented, in an array or within a log, and have 64 MiB each. Each module
// is looked for by its build id: among the `file_count` programs, libraries or debug files at the
// paths in `files`, and then in the usual places. Returns 0, also when names are still missing, or
// an error; the reports that are whole are printed even so. Not async-signal-safe.
int outwards_print_stored(const char *json,
                          size_t size,
                          const char *const *files,
                          size_t file_count,
                          const struct outwards_print_options *options,
                          int descriptor);

// Tells why `outwards_print_stored` refuses some or all of a text. Stores in `buffer` a terminated
// string with a line for each refusal, as far as they fit in `capacity` bytes, such as
// "line 3, column 410: the report is cut short". Returns 0 if there is none, and otherwise the
// same error. Not async-signal-safe.
int outwards_explain_stored(const char *json, size_t size, char *buffer, size_t capacity);

// Turns on reports for one signal, or for `OUTWARDS_FATAL_SIGNALS`. After a report the program
// ends as it would have, except that `SIGQUIT`, `SIGUSR1` and `SIGUSR2` no longer end it. The
// program's handlers, present and future, run as before, and a fault that one recovers from is not
// reported. A static program calls this again after it has set a handler. For `SIGSEGV`, the
// calling thread and all later ones get a signal stack. Returns 0 or an error. Not
// async-signal-safe.
int outwards_report_on_signal(int number);

// Says how signals are reported from now on, in place of the environment's settings. It turns on
// none. Returns 0 or an error. Not async-signal-safe.
int outwards_set_report_options(const struct outwards_report_options *options);

// Gives the calling thread an alternate signal stack, unless it has one, so that an overflow of
// its stack can be reported. Only threads that are older than the reports, and those of a static
// program, need this. The stack is freed when the thread ends. Returns 0 or an error. Not
// async-signal-safe.
int outwards_prepare_thread(void);

// Adds a key and its value, such as a version, to this process's reports of signals. Both are
// copied. A later call replaces the value, and NULL takes it away. A process may use 256 different
// keys of up to 256 bytes, with values of up to 4096; beyond that the error is
// `OUTWARDS_ERROR_ARGUMENT`. Returns 0 or an error. Async-signal-safe.
int outwards_annotate(const char *key, const char *value);

// Sets up a cursor whose first frame is the function that makes this call. Returns 0 or an
// error. All calls on a cursor of this process are async-signal-safe.
int outwards_cursor_init(struct outwards_cursor *cursor,
                         const struct outwards_walk_options *options);

// Sets up a cursor for the frames that `outwards_trace_context` gives.
int outwards_cursor_init_context(struct outwards_cursor *cursor,
                                 const void *context,
                                 const struct outwards_walk_options *options);

// Sets up a cursor for the frames that `outwards_trace_registers` gives.
int outwards_cursor_init_registers(struct outwards_cursor *cursor,
                                   const struct outwards_space *space,
                                   const struct outwards_registers *registers,
                                   const struct outwards_walk_options *options);

// Sets up a cursor for the frames that `outwards_trace_sample` gives. The sample's stack must
// outlast it.
int outwards_cursor_init_sample(struct outwards_cursor *cursor,
                                const struct outwards_space *space,
                                const struct outwards_sample *sample,
                                const struct outwards_walk_options *options);

// Moves to the next frame, which at first is the innermost, stores it in `*frame` and returns 0.
// If there is none, it stays at the last and returns why (`OUTWARDS_END_`), or an error.
int outwards_cursor_next(struct outwards_cursor *cursor, struct outwards_frame *frame);

// Returns the current frame's stack pointer, or 0 for a cursor that is not set up.
uint64_t outwards_cursor_stack_pointer(struct outwards_cursor *cursor);

// Returns what led from the frame before to the current one (`OUTWARDS_SOURCE_`), or an error.
// Later versions may add sources.
int outwards_cursor_source(struct outwards_cursor *cursor);

// Stores the current frame's known registers. In a frame that made a call, those are at most the
// ones that calls preserve. Returns 0 or an error.
int outwards_cursor_registers(struct outwards_cursor *cursor, struct outwards_registers *registers);

// Names an `OUTWARDS_SOURCE_` value, in a static string.
const char *outwards_source_name(int source);

// Makes traces cross and name generated code, and stores a handle in `*registration`. All is
// copied. Where registrations overlap, the one that starts last prevails. C++
// exceptions do not use them: `__register_frame` serves both. Returns 0 or an error. Takes a
// lock, so it is not async-signal-safe, but no trace waits for it.
int outwards_register_code(const struct outwards_code *code,
                           struct outwards_registration **registration);

// Removes a registration. The code may then be freed or replaced. NULL is allowed. Not
// async-signal-safe.
void outwards_unregister_code(struct outwards_registration *registration);

// Adds an interpreter's frames to this process's crash reports, and to what `outwards_trace` and its
// siblings store: before each native frame come those that `callback` gives for it. Stores a handle
// in `*interpreter`. Returns 0 or an error, which is `OUTWARDS_ERROR_NO_MEMORY` for a fifth one.
int outwards_register_interpreter(outwards_interpreter_callback callback,
                                  void *data,
                                  struct outwards_interpreter **interpreter);

// Removes an interpreter, and waits up to two seconds for the calls of its callback that are under
// way. NULL is allowed. Not async-signal-safe.
void outwards_unregister_interpreter(struct outwards_interpreter *interpreter);

// Lists this process's modules again. Only a statically linked program needs it, after its first
// `dlopen`: in others, traces notice loads and unloads by themselves.
// Returns 0 or an error. Takes the loader's lock, so it is not async-signal-safe.
int outwards_refresh_modules(void);

// Makes an empty session, for `outwards_space_options`. Returns 0 or an error.
int outwards_session_create(struct outwards_session **session);

// Gives up a session; NULL is ignored. Its spaces go on working. When the last of them has been
// destroyed too, all that the session owns is freed.
void outwards_session_release(struct outwards_session *session);

// Returns the architecture of a space (`OUTWARDS_ARCH_`), or for NULL that of this process.
uint32_t outwards_space_arch(const struct outwards_space *space);

// Makes a space without mappings for a process of `arch` (`OUTWARDS_ARCH_`), on any host. A 64-bit
// architecture also serves the 32-bit programs that its kernel runs. Returns 0 or an error.
int outwards_space_create(uint32_t arch,
                          const struct outwards_space_options *options,
                          struct outwards_space **space);

// Makes a space that starts out as `original` is, as after `fork`, in the same session. Returns 0
// or an error.
int outwards_space_copy(const struct outwards_space *original, struct outwards_space **space);

// Frees a space; NULL is ignored. Rules, symbols and the strings of lookups stay with its
// session, for the next space that maps the same files.
void outwards_space_destroy(struct outwards_space *space);

// Adds a mapping and opens its file. Returns 0 or an error. After an `OUTWARDS_ERROR_FILE_` the
// mapping is there without its file: walks end in it, and lookups give its path and the problem.
// After `OUTWARDS_ERROR_NO_MEMORY` the space may have lost its mappings.
int outwards_space_add_mapping(struct outwards_space *space,
                               const struct outwards_mapping *mapping);

// Takes a range of addresses out of any mappings that it overlaps, as `munmap` does. Returns 0 or
// an error.
int outwards_space_remove_mapping(struct outwards_space *space, uint64_t start, uint64_t length);

// Says which process a space for samples stands for, so that its perf map, its jitdump and its GDB
// JIT interface are found. The spaces of live processes and core files know already. `started` is
// when the process began, to within a second, in nanoseconds since 1970; it may be 0 while the
// process runs. In a copy of a space, what the parent had generated keeps its names. Returns 0 or an
// error.
int outwards_space_set_process(struct outwards_space *space,
                               int32_t pid,
                               uint64_t started);

// Names generated code by the perf map at `file`, whoever owns it, and by no other. Returns 0 or an
// error.
int outwards_space_set_perf_map(struct outwards_space *space, const char *file);

// Like `outwards_space_set_perf_map`, for a jitdump. One that is among the space's mappings needs no
// such call.
int outwards_space_set_jitdump(struct outwards_space *space,
                               const char *file);

// Lets the next lookups see all that a process's perf map, jitdump and GDB JIT interface hold by now.
// Without it, a run of lookups may lag behind them by some milliseconds. Async-signal-safe for this
// process.
void outwards_refresh_code(const struct outwards_space *space);

// Like `outwards_register_code`, for code of another process. It needs `start` and `length`, and with
// a table `eh_frame_size`. The table serves outside that process's modules. Where the space has no
// mapping yet, the code becomes one without a file. Returns 0 or an error.
int outwards_space_add_code(struct outwards_space *space,
                            const struct outwards_code *code);

// Removes the code that was last added to a space with this `start`. Returns 0 or an error.
int outwards_space_remove_code(struct outwards_space *space, uint64_t start);

// Makes a space with the memory, mappings and threads of a core file of any architecture. If
// the file is overwritten, the space loses its memory and threads. Returns 0 or an error.
int outwards_space_open_core(const char *path,
                             const struct outwards_space_options *options,
                             struct outwards_space **space);

// Makes a space with the mappings and threads of a live process, as they are at this moment. The
// process stands still while its stacks are copied, and has gone on when this returns. Other memory
// is read from it when a walk or a lookup first needs that. It needs no `root`, even in a container.
// Returns 0 or an error.
int outwards_space_attach(int32_t pid,
                          const struct outwards_space_options *options,
                          struct outwards_space **space);

// Returns how many threads a core file or a live process has, or 0 for any other space.
size_t outwards_space_thread_count(const struct outwards_space *space);

// Describes a space's thread, counting from 0. Set `thread->size` first. Returns 0 or an error.
int outwards_space_thread(const struct outwards_space *space,
                          size_t index,
                          struct outwards_thread *thread);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OUTWARDS_H */
