//! Signals that the program blocks, and takes with `sigwait` or from a `signalfd`.

use super::delivery::Delivery;
use super::{chain, compose};
use crate::arch::host::{Caller, with_caller};
use crate::arch::naked;
use crate::space::{Local, Space};
use crate::sys::syscall::syscall;
use crate::sys::{read_link, side_stack, tasks};
use crate::unwind::{Cursor, Frame, Position};
use arrayvec::ArrayString;
use core::ffi::{CStr, c_int};
use core::fmt::Write;
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use libc::{SIG_DFL, SIG_IGN, siginfo_t, signalfd_siginfo, sigset_t};

/// The signals that people send to ask for a report.
const REQUESTS: [c_int; 3] = [libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

/// A bit for each of those that the program has ever waited for.
static CLAIMED: AtomicU32 = AtomicU32::new(0);

fn holds(set: &sigset_t, number: c_int) -> bool {
    // SAFETY: the call only reads the set.
    unsafe { libc::sigismember(set, number) == 1 }
}

/// Notes that the program waits for these signals. Returns whether any of them is reported.
pub fn claim(set: &sigset_t) -> bool {
    for number in REQUESTS.into_iter().filter(|&number| holds(set, number)) {
        CLAIMED.fetch_or(1 << number, SeqCst);
    }
    (1..=libc::SIGRTMAX()).any(|number| chain::is_watched(number) && holds(set, number))
}

fn is_unclaimed(number: c_int) -> bool {
    chain::is_watched(number)
        && CLAIMED.load(SeqCst) & 1 << number == 0
        && matches!(chain::programs_handler(number), SIG_DFL | SIG_IGN)
}

/// Adds the requests that the program has no use for. If it blocks all signals, they would wait
/// for ever.
#[inline(never)]
pub fn with_unclaimed(set: &sigset_t) -> sigset_t {
    let mut wider = *set;
    for number in REQUESTS.into_iter().filter(|&number| is_unclaimed(number)) {
        // SAFETY: the call only changes the set.
        unsafe { libc::sigaddset(&mut wider, number) };
    }
    wider
}

/// Whether a signal that [`with_unclaimed`] added is still ours. If not, the process gets it again.
#[inline(never)]
pub fn keep(info: &siginfo_t) -> bool {
    let is_ours = is_unclaimed(info.si_signo);
    if !is_ours {
        // Any thread's id leads to the process, but only the caller's may keep the sender's name.
        let (own, number) = (tasks::own_id() as usize, info.si_signo as usize);
        let arguments = [own, number, core::ptr::from_ref(info).addr()];
        // SAFETY: the call only reads `info`.
        let _ = unsafe { syscall(libc::SYS_rt_sigqueueinfo, arguments) };
    }
    is_ours
}

/// What was read, if that is a reported signal and not other data.
#[inline(never)]
pub fn of_record(descriptor: c_int, record: &signalfd_siginfo) -> Option<siginfo_t> {
    /// The start of a `siginfo_t` from a process.
    #[repr(C)]
    struct Sent {
        number: c_int,
        error: c_int,
        code: c_int,
        aligned: [usize; 0],
        sender: u32,
    }
    let (number, mut link) = (record.ssi_signo as c_int, ArrayString::<40>::new());
    chain::is_watched(number).then_some(())?;
    write!(link, "/proc/thread-self/fd/{descriptor}\0").ok()?;
    let link = CStr::from_bytes_with_nul(link.as_bytes()).ok()?;
    (read_link(link, &mut [0; 32]) == Ok(b"anon_inode:[signalfd]")).then_some(())?;
    // SAFETY: zeros are a `siginfo_t`, which is larger than its start and as aligned.
    unsafe {
        let mut info: siginfo_t = core::mem::zeroed();
        let sent = &mut *(&raw mut info).cast::<Sent>();
        (sent.number, sent.code, sent.sender) = (number, record.ssi_code, record.ssi_pid);
        Some(info)
    }
}

naked! {
    /// Reports a signal that the calling thread has taken, if it is one to report.
    ///
    /// # Safety
    /// The caller must stand in for the function that the program called: its frame is left out. So are the
    /// next ones in its module if that `is_library`, since not every processor has tail calls.
    pub unsafe extern "C" fn report(info: &siginfo_t, is_library: bool) {
        with_caller!(report_from)
    }
}

extern "C" fn report_from(hook: &Caller, info: &siginfo_t, is_library: bool) {
    if !chain::is_watched(info.si_signo) {
        return;
    }
    side_stack::run(|| {
        let (space, mut cursor) = (
            &mut Local::new(),
            Cursor::new(Frame::new(hook.registers(), false)),
        );
        let library = space.loaded_module(hook.ip()).filter(|_| is_library);
        if let (Ok(_), Some(library)) = (cursor.step(space), library) {
            cursor.leave(space, &library);
        }
        let Position { ip, sp, .. } = cursor.position();
        let delivery = Delivery {
            key: [ip, sp],
            process: tasks::process_id(),
            info: *info,
            frame: *cursor.frame(space),
            context: None,
        };
        compose::report(&delivery, false);
    });
}
