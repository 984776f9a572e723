/*
 * GHC's Libdw interface, with the same names and layouts as in its runtime system.
 */

#ifndef OUTWARDS_LIBDW_H
#define OUTWARDS_LIBDW_H

/* Generated from the Rust sources by `make headers`. */

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// The frames in one chunk. A longer trace that Haskell code has taken has them all in `last`, which
// is then that much larger, and its other chunks are empty: go by each chunk's `n_frames`.
#define BACKTRACE_CHUNK_SZ 256

// A handle for taking and naming traces. It sees every library, also those loaded after it, and
// any number of threads may use it at once.
typedef struct LibdwSession LibdwSession;

// What is known of an address. Unknown parts are NULL or 0.
typedef struct __attribute__((packed)) Location {
  const char *object_file;
  // The symbol's own name, not demangled.
  const char *function;
  const char *source_file;
  uint32_t lineno;
  uint32_t colno;
} Location;

// Part of a trace.
typedef struct __attribute__((packed)) BacktraceChunk {
  size_t n_frames;
  // The chunk that was filled before this one, or NULL.
  struct BacktraceChunk *next;
  // Innermost first. Each is the address to look up: a return address less one, or the
  // address of an interrupted instruction or of a signal trampoline.
  void *frames[BACKTRACE_CHUNK_SZ];
} BacktraceChunk;

// A trace.
typedef struct Backtrace {
  // The sum over all chunks.
  size_t n_frames;
  // The chunk with the outermost frames.
  struct BacktraceChunk *last;
} Backtrace;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Looks up exactly `pc`, and writes all of `*location`. Returns 0, or 1 if an argument is NULL
// or neither a module nor registered code owns the address. The strings outlive the session.
// Async-signal-safe.
int libdwLookupLocation(struct LibdwSession *session, struct Location *location, void *pc);

// Prints a line for each frame: its address, its function, and `(file:line.column)`, or
// `(object)` where there is no line. What is unknown shows as `??`. For a NULL trace it prints a
// warning. It writes through stdio, so it is not async-signal-safe.
void libdwPrintBacktrace(struct LibdwSession *session, FILE *file, struct Backtrace *trace);

// Returns a new session, or NULL if memory is exhausted. Takes the loader's lock, so a signal
// handler uses an existing session or `libdwPoolTake`.
struct LibdwSession *libdwInit(void);

// Frees a session. NULL is allowed. Async-signal-safe.
void libdwFree(struct LibdwSession *session);

// Prepares the pool. Calling it is optional.
void libdwPoolInit(void);

// Takes a session from the pool, which has no limit. Returns NULL if memory is exhausted.
// Async-signal-safe.
struct LibdwSession *libdwPoolTake(void);

// Gives a session back, from any thread. NULL is allowed. Async-signal-safe.
void libdwPoolRelease(struct LibdwSession *session);

// On return the pool holds no idle session, and those that are taken stay valid until they are
// released. Releasing frees a session at once, so both are always so.
void libdwPoolClear(void);

// Returns an empty trace with one empty chunk, or NULL if memory is exhausted. Async-signal-safe.
struct Backtrace *backtraceAlloc(void);

// Appends an outer frame to a trace from this library. If memory is exhausted, the trace stays as
// it was. Async-signal-safe.
void backtracePush(struct Backtrace *trace, void *pc);

// Frees a trace from this library, on any thread. NULL is allowed. Async-signal-safe.
void backtraceFree(struct Backtrace *trace);

// Returns the calling thread's stack, at most 5000 frames of it. Returns NULL if `session` is
// NULL or memory is exhausted. Async-signal-safe.
struct Backtrace *libdwGetBacktrace(struct LibdwSession *session);

// Calls `callback` for each frame, innermost first, until it returns other than 0. Returns that
// result, or 0. A NULL trace is an empty one. Async-signal-safe.
int libdwForEachFrameOutwards(struct Backtrace *trace,
                              int (*callback)(void *pc, void *data),
                              void *data);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* OUTWARDS_LIBDW_H */
