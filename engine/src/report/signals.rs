//! The names of signals and of their causes.

use arrayvec::ArrayString;
use core::ffi::c_int;
use core::fmt::Write;
use libc::*;

/// The signals with which a program crashes.
pub const FATAL: [c_int; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

/// The signals that can be reported. `SIGKILL` and those of job control are not among them.
const NAMED: [(c_int, &str, &str); 25] = [
    (SIGHUP, "SIGHUP", "Hangup"),
    (SIGINT, "SIGINT", "Interrupt"),
    (SIGQUIT, "SIGQUIT", "Quit"),
    (SIGILL, "SIGILL", "Illegal instruction"),
    (SIGTRAP, "SIGTRAP", "Trap"),
    (SIGABRT, "SIGABRT", "Aborted"),
    (SIGBUS, "SIGBUS", "Bus error"),
    (SIGFPE, "SIGFPE", "Arithmetic error"),
    (SIGUSR1, "SIGUSR1", "User signal 1"),
    (SIGSEGV, "SIGSEGV", "Segmentation fault"),
    (SIGUSR2, "SIGUSR2", "User signal 2"),
    (SIGPIPE, "SIGPIPE", "Broken pipe"),
    (SIGALRM, "SIGALRM", "Alarm clock"),
    (SIGTERM, "SIGTERM", "Terminated"),
    (SIGCHLD, "SIGCHLD", "Child changed state"),
    (SIGCONT, "SIGCONT", "Continued"),
    (SIGURG, "SIGURG", "Urgent data"),
    (SIGXCPU, "SIGXCPU", "CPU time limit exceeded"),
    (SIGXFSZ, "SIGXFSZ", "File size limit exceeded"),
    (SIGVTALRM, "SIGVTALRM", "Virtual timer expired"),
    (SIGPROF, "SIGPROF", "Profiling timer expired"),
    (SIGWINCH, "SIGWINCH", "Window changed"),
    (SIGIO, "SIGIO", "I/O possible"),
    (SIGPWR, "SIGPWR", "Power failure"),
    (SIGSYS, "SIGSYS", "Bad system call"),
];

pub fn can_be_reported(number: c_int) -> bool {
    NAMED.iter().any(|entry| entry.0 == number) || (SIGRTMIN()..=SIGRTMAX()).contains(&number)
}

pub fn dumps_core(number: c_int) -> bool {
    FATAL.contains(&number) || matches!(number, SIGQUIT | SIGXCPU | SIGXFSZ)
}

/// The cause of a fault that [is at the stack's end](is_at_stack_end).
pub const OVERFLOW: &str = "stack overflow";

/// Whether a fault is just below the stack, or in a frame that reaches past its end.
pub fn is_at_stack_end(address: u64, sp: u64, is_readable: &dyn Fn(u64) -> bool) -> bool {
    const LARGEST_PROBE: u64 = 64 << 10;
    const LARGEST_FRAME: u64 = 1 << 30;
    (sp.saturating_sub(LARGEST_PROBE)..sp).contains(&address) && !is_readable(address)
        || address.wrapping_sub(sp) < LARGEST_FRAME && !is_readable(sp)
}

/// Whether the program goes on after the report, even without a handler of its own.
pub fn carries_on(number: c_int) -> bool {
    matches!(
        number,
        SIGQUIT | SIGUSR1 | SIGUSR2 | SIGCHLD | SIGCONT | SIGURG | SIGWINCH
    )
}

/// Whether the kernel ends a process that leaves the signal to it.
pub fn ends_by_default(number: c_int) -> bool {
    let stops = matches!(number, SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU);
    number > 0 && !stops && !matches!(number, SIGCHLD | SIGCONT | SIGURG | SIGWINCH)
}

/// Takes a number, or a name in any case, with or without `SIG`.
pub fn parse(word: &[u8]) -> Option<c_int> {
    let word = str::from_utf8(word).ok()?;
    let word = match word.split_at_checked(3) {
        Some((prefix, rest)) if prefix.eq_ignore_ascii_case("SIG") => rest,
        _ => word,
    };
    let word = if word.eq_ignore_ascii_case("abort") {
        "ABRT"
    } else {
        word
    };
    let named = NAMED
        .iter()
        .find(|entry| entry.1[3..].eq_ignore_ascii_case(word));
    named
        .map(|entry| entry.0)
        .or_else(|| word.parse().ok())
        .filter(|&number| can_be_reported(number))
}

pub fn name(number: c_int) -> ArrayString<16> {
    let mut name = ArrayString::new();
    let _ = match NAMED.iter().find(|entry| entry.0 == number) {
        Some(entry) => name.write_str(entry.1),
        None => write!(name, "SIG{number}"),
    };
    name
}

/// Goes by the name, since a stored report may have another processor's numbers.
pub fn description(name: &[u8]) -> &'static str {
    NAMED
        .iter()
        .find(|entry| entry.1.as_bytes() == name)
        .map_or("Signal", |entry| entry.2)
}

/// What a signal's `si_code` means, or nothing.
pub fn cause(number: c_int, code: c_int) -> &'static str {
    let from_one: &[&str] = match (number, code) {
        (_, SI_USER | SI_TKILL | SI_QUEUE) => return "sent",
        (_, SI_TIMER) => return "a timer expired",
        (SIGSEGV | SIGBUS, SI_KERNEL) => return "invalid address or instruction operand",
        (SIGTRAP, SI_KERNEL) => return "breakpoint",
        (_, SI_KERNEL) => return "sent by the kernel or the terminal",
        (SIGSEGV, _) => &[
            "address not mapped",
            "access not permitted",
            "address out of bounds",
            "access denied by a protection key",
        ],
        (SIGBUS, _) => &[
            "misaligned address",
            "no storage behind the mapping",
            "hardware error",
            "memory failure",
            "memory failure",
        ],
        (SIGILL, _) => &[
            "illegal opcode",
            "illegal operand",
            "illegal addressing mode",
            "illegal trap",
            "privileged opcode",
            "privileged register",
            "coprocessor error",
            "internal stack error",
        ],
        (SIGFPE, _) => &[
            "integer division by zero",
            "integer overflow",
            "floating-point division by zero",
            "floating-point overflow",
            "floating-point underflow",
            "inexact floating-point result",
            "invalid floating-point operation",
            "subscript out of range",
        ],
        (SIGTRAP, _) => &[
            "breakpoint",
            "single step",
            "branch taken",
            "hardware breakpoint",
        ],
        (SIGSYS, _) => &["refused by seccomp"],
        _ => &[],
    };
    from_one
        .get((code as usize).wrapping_sub(1))
        .copied()
        .unwrap_or_default()
}
