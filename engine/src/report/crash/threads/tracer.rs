//! Stops threads of this process, whatever signals they block, and tells their registers.
//!
//! No thread may trace its own process, so a helper process does. It shares our memory, and so costs
//! the same however large that is. It is no `fork`: no handlers run, it sends no `SIGCHLD`, and
//! `wait` does not see it. It never collects a stop and never detaches. When it dies, in whatever
//! way, the kernel lets each thread go on as it was, with any signal that it was about to get.

use crate::arch::{Host, Registers};
use crate::report::model::Obstacle;
use crate::space::foreign;
use crate::sys::clock::wait_until;
use crate::sys::side_stack::attempt;
use crate::sys::signals::{self, Blocked};
use crate::sys::syscall::{auxiliary, keeping_errno, syscall};
use crate::sys::tasks::{self, Status};
use crate::sys::{probe, ptrace, read_link};
use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_long, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize};
use core::time::Duration;
use libc::pid_t;

/// After so long the helper ends, even if the report has not.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

static HAS_ASKED_TO_BE_UNDUMPABLE: AtomicBool = AtomicBool::new(false);
/// The process that has named its tracer to Yama, and that tracer. Yama cannot be asked.
static PTRACER: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// Remembers what the program has told the kernel about who may trace it.
pub fn note_prctl(option: c_int, value: usize) {
    if option == libc::PR_SET_DUMPABLE {
        HAS_ASKED_TO_BE_UNDUMPABLE.store(value == 0, SeqCst);
    } else if option == libc::PR_SET_PTRACER {
        PTRACER[1].store(value, SeqCst);
        PTRACER[0].store(tasks::process_id() as usize, SeqCst);
    }
}

/// The states of a [`Target`].
const FREE: u8 = 0;
const SEIZED: u8 = 1;
const STOPPED: u8 = 2;

struct Target {
    id: pid_t,
    state: AtomicU8,
    /// The helper writes them before the state becomes `STOPPED`.
    registers: UnsafeCell<Registers<Host>>,
}

/// What the helper is to do. It also shares our `errno`, so it never goes by that, and makes no
/// call that returns while we walk.
struct Job<'a> {
    process: pid_t,
    targets: &'a [Target],
    patience: Duration,
    may_become_dumpable: bool,
    /// The kernel clears it when the helper dies.
    progress: AtomicI32,
}

/// The values of [`Job::progress`].
const GONE: i32 = 0;
const WORKING: i32 = 1;
const WANTS_PERMISSION: i32 = 2;
const HAS_PERMISSION: i32 = 3;
const HAS_SEIZED: i32 = 4;
const HOLDING: i32 = 5;

/// Stops the threads, and meanwhile gives `visit` the registers of each or what forbids it. Those
/// that have not stopped after `patience` are left out. Call it on a side stack.
pub fn hold(
    ids: &[pid_t],
    patience: Duration,
    visit: &mut dyn FnMut(pid_t, Result<Registers<Host>, Obstacle>),
) {
    if ids.is_empty() {
        return;
    }
    let targets = ids.iter().map(|&id| Target {
        id,
        state: AtomicU8::new(FREE),
        registers: UnsafeCell::new(Registers::UNKNOWN),
    });
    let targets: Vec<_> = targets.collect();
    let job = Job {
        process: tasks::process_id(),
        targets: &targets,
        patience,
        may_become_dumpable: is_undumpable_by_accident(),
        progress: AtomicI32::new(WORKING),
    };
    let mut stack = MaybeUninit::uninit();
    // SAFETY: the helper is gone before the job and the stack are.
    let helper = match check_safety().and_then(|()| unsafe { start(&job, &mut stack) }) {
        Ok(helper) => helper,
        Err(obstacle) => return ids.iter().for_each(|&id| visit(id, Err(obstacle))),
    };
    keeping_errno(|| {
        // Should memory run out, the helper must still be ended.
        attempt(|| {
            let is_holding = accompany(helper, &job);
            for target in job.targets {
                match target.state.load(SeqCst) {
                    _ if !is_holding => visit(target.id, Err(Obstacle::Refused)),
                    FREE => visit(target.id, Err(obstacle(target.id, &job))),
                    // SAFETY: the helper has finished writing.
                    STOPPED => visit(target.id, Ok(unsafe { *target.registers.get() })),
                    _ => {}
                }
            }
        });
        end(helper, &job);
    });
}

/// Whether starting a process is sure to do no harm.
fn check_safety() -> Result<(), Obstacle> {
    // A filter cannot be asked what it kills for. Those that cover a whole container let processes
    // start, and refuse with an error. Its runtime gives it one, and needs no `no_new_privs` for it.
    let own = Status::of(tasks::own_id()).ok_or(Obstacle::NoHelper)?;
    let is_containers = || match tasks::process_id() {
        1 => own.filters == Some(1) && !own.has_no_new_privileges,
        _ => own.filters.is_some() && Status::of_init().is_some_and(|it| it.filters == own.filters),
    };
    if own.filters != Some(0) && !is_containers() {
        return Err(Obstacle::Seccomp);
    }
    // After `unshare`, the helper could be a namespace's first process, and take that with it.
    let (mut own, mut childrens) = ([0; 64], [0; 64]);
    let own = read_link(c"/proc/thread-self/ns/pid", &mut own);
    let is_alike = own == read_link(c"/proc/thread-self/ns/pid_for_children", &mut childrens);
    // Valgrind ends a program for such a `clone`.
    (is_alike && !probe::is_under_valgrind())
        .then_some(())
        .ok_or(Obstacle::NoHelper)
}

#[repr(align(16))]
struct Stack(#[expect(dead_code, reason = "only the helper touches it")] [u8; 64 << 10]);

/// # Safety
/// The caller must [`end`] the helper before it gives up the job or the stack.
unsafe fn start(job: &Job, stack: &mut MaybeUninit<Stack>) -> Result<pid_t, Obstacle> {
    unsafe extern "C" {
        // Sanitizers take the plain name for a `fork`.
        #[cfg_attr(target_env = "gnu", link_name = "__clone")]
        fn clone(
            function: extern "C" fn(*mut c_void) -> c_int,
            stack: *mut c_void,
            flags: c_int,
            argument: *mut c_void,
            ...
        ) -> pid_t;
    }
    // With descriptors of its own, it would keep open those that the program closes.
    let flags = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_UNTRACED;
    let flags = flags | libc::CLONE_CHILD_CLEARTID;
    let (top, none) = (stack.as_mut_ptr().wrapping_add(1), null_mut::<c_void>());
    let _blocked = Blocked::new();
    signals::block(libc::SIGTRAP);
    signals::block(libc::SIGSYS);
    let argument = core::ptr::from_ref(job).cast_mut().cast();
    // SAFETY: the caller keeps the job and the stack, and the helper runs no handler.
    let helper = keeping_errno(|| unsafe {
        clone(
            help,
            top.cast(),
            flags,
            argument,
            none,
            none,
            job.progress.as_ptr(),
        )
    });
    (helper > 0).then_some(helper).ok_or(Obstacle::NoHelper)
}

fn end(helper: pid_t, job: &Job) {
    // A program that waits with `__WALL` may have collected a dead helper, and freed its id.
    if job.progress.load(SeqCst) != GONE {
        call(libc::SYS_kill, [helper as usize, libc::SIGKILL as usize, 0]);
    }
    let arguments = [helper as usize, 0, libc::__WCLONE as usize];
    while call(libc::SYS_wait4, arguments).is_none() && job.progress.load(SeqCst) != GONE {}
}

/// The helper.
extern "C" fn help(job: *mut c_void) -> c_int {
    // SAFETY: the job outlives the helper.
    let job = unsafe { &*job.cast::<Job>() };
    prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
    if call(libc::SYS_getppid, [0; _]) != Some(job.process as usize) {
        return 0;
    }
    let in_state = |state| (job.targets.iter()).filter(move |it| it.state.load(SeqCst) == state);
    let seize = || {
        // The thread may have ended, and left its id to another process.
        let is_ours = |id| call(libc::SYS_tgkill, [job.process as usize, id as usize, 0]).is_some();
        let seized = in_state(FREE).filter(|it| is_ours(it.id) && ptrace::seize(it.id).is_ok());
        seized
            .map(|target| target.state.store(SEIZED, SeqCst))
            .count()
    };
    if seize() == 0 {
        job.progress.store(WANTS_PERMISSION, SeqCst);
        wait_until(LONGEST_HOLD, || job.progress.load(SeqCst) == HAS_PERMISSION);
        seize();
    }
    job.progress.store(HAS_SEIZED, SeqCst);
    in_state(SEIZED).for_each(|target| _ = ptrace::interrupt(target.id));
    let collect = || {
        for target in in_state(SEIZED) {
            if let Ok(status) = foreign::Status::of_stopped(target.id) {
                let _ = ptrace::restart_interrupted_call(target.id);
                // SAFETY: nobody reads them yet.
                unsafe { *target.registers.get() = status.thread(target.id).registers() };
                target.state.store(STOPPED, SeqCst);
            }
        }
        in_state(SEIZED).count()
    };
    while let count @ 1.. = collect()
        && wait_until(job.patience, || collect() < count)
    {}
    job.progress.store(HOLDING, SeqCst);
    let mut time = [LONGEST_HOLD.as_secs() as c_long, 0];
    // SAFETY: there are no descriptors, and the time is a `timespec`.
    let _ = unsafe { syscall(libc::SYS_ppoll, [0, 0, time.as_mut_ptr() as usize]) };
    0
}

/// Gives the helper the permissions that it needs, for as long as it does. Returns whether it has
/// come to hold the threads.
fn accompany(helper: pid_t, job: &Job) -> bool {
    let leaves = |states: &[i32]| {
        wait_until(LONGEST_HOLD, || {
            !states.contains(&job.progress.load(SeqCst))
        });
        job.progress.load(SeqCst)
    };
    if leaves(&[WORKING]) == WANTS_PERMISSION {
        let needs_ptracer = yama_scope() == Some(b'1');
        if needs_ptracer {
            prctl(libc::PR_SET_PTRACER, helper as usize);
        }
        if job.may_become_dumpable {
            prctl(libc::PR_SET_DUMPABLE, 1);
        }
        let _ = (job.progress).compare_exchange(WANTS_PERMISSION, HAS_PERMISSION, SeqCst, SeqCst);
        leaves(&[HAS_PERMISSION]);
        if job.may_become_dumpable {
            prctl(libc::PR_SET_DUMPABLE, 0);
        }
        if needs_ptracer {
            let [process, earlier] = PTRACER.each_ref().map(|it| it.load(SeqCst));
            prctl(
                libc::PR_SET_PTRACER,
                if process == job.process as usize {
                    earlier
                } else {
                    0
                },
            );
        }
    }
    leaves(&[HAS_SEIZED]) == HOLDING
}

/// The kernel clears the flag when a process changes its user. One that has asked for that, or is
/// set-uid, keeps its protection; and a value of 2 could not be put back.
fn is_undumpable_by_accident() -> bool {
    // SAFETY: the calls have no arguments.
    let now = unsafe { [libc::geteuid(), libc::getegid()] }.map(|id| id as usize);
    now != [libc::AT_EUID, libc::AT_EGID].map(auxiliary)
        && auxiliary(libc::AT_SECURE) == 0
        && !HAS_ASKED_TO_BE_UNDUMPABLE.load(SeqCst)
        && prctl(libc::PR_GET_DUMPABLE, 0) == Some(0)
}

fn yama_scope() -> Option<u8> {
    (tasks::read_file(c"/proc/sys/kernel/yama/ptrace_scope", &mut [0])?.first()).copied()
}

/// Why the helper was not allowed to seize a thread.
fn obstacle(id: pid_t, job: &Job) -> Obstacle {
    let is_dumpable = job.may_become_dumpable || prctl(libc::PR_GET_DUMPABLE, 0) == Some(1);
    match () {
        () if Status::of(id).is_some_and(|status| status.is_traced) => Obstacle::Traced,
        () if yama_scope() > Some(b'1') => Obstacle::Yama,
        () if !is_dumpable => Obstacle::NotDumpable,
        () => Obstacle::Refused,
    }
}

fn prctl(option: c_int, value: usize) -> Option<usize> {
    call(libc::SYS_prctl, [option as usize, value, 0])
}

/// For system calls that are given no pointer.
fn call(number: c_long, arguments: [usize; 3]) -> Option<usize> {
    // SAFETY: this module's calls touch no memory.
    unsafe { syscall(number, arguments) }.ok()
}
