//! From a signal to a written report.

mod details;
pub mod exception;

use super::delivery::Delivery;
use super::{chain, report_file, threads, turn};
use crate::report::model::{Details, Report, THREADS_MISSING, Thread};
use crate::report::output::{Output, complain};
use crate::report::settings::{Destination, Settings};
use crate::report::signals::{self, FATAL};
use crate::report::{Log, annotations, escape::Printable, formats, naming};
use crate::sys::side_stack::{self, attempt};
use crate::sys::signals::{Blocked, block, unblock};
use crate::sys::syscall::Errno;
use crate::sys::{Mapping, signal_stack, tasks};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::SeqCst;

/// Untouched pages that a crash gives back, since programs often crash for lack of memory.
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
/// Room for a report and the program's names. It counts against the limit of `mlockall`.
const RESERVE_SIZE: usize = 512 << 10;

pub fn reserve_memory() {
    if RESERVE.load(SeqCst).is_null() {
        replace_reserve(Mapping::anonymous(RESERVE_SIZE).ok());
        side_stack::reserve();
        side_stack::run(annotations::read_setting);
    }
}

fn replace_reserve(new: Option<Mapping>) {
    let old = RESERVE.swap(new.map_or(null_mut(), Mapping::into_raw), SeqCst);
    if !old.is_null() {
        // SAFETY: the swap made the mapping ours.
        drop(unsafe { Mapping::from_raw(old, RESERVE_SIZE) });
    }
}

#[inline(never)]
pub fn report(delivery: &Delivery, is_fatal: bool) {
    let Some(settings) = super::settings() else {
        return;
    };
    let write = || {
        if attempt(|| write(delivery, is_fatal, settings)).is_none() {
            let name = signals::name(delivery.number());
            attempt(|| {
                complain(format_args!(
                    "{name}: memory for the report was exhausted or unreadable"
                ))
            });
        }
    };
    let _blocked = Blocked::new();
    turn::take(is_fatal, &|| threads::answer(&delivery.frame), &|| {
        if is_fatal {
            replace_reserve(None);
        }
        side_stack::run(|| guarded(&write));
    });
}

/// A second signal would start at the top of the signal stack, over the first one's frames.
fn guarded(job: &dyn Fn()) {
    let has_run = signal_stack::while_off(|| {
        admit_faults();
        job();
        FATAL.into_iter().for_each(block);
    });
    if !has_run {
        job();
    }
}

/// Lets a crash within the report reach our handler. While blocked, it would end the process.
pub fn admit_faults() {
    FATAL
        .into_iter()
        .filter(|&number| chain::is_first(number))
        .for_each(unblock);
}

fn write(delivery: &Delivery, is_fatal: bool, settings: &Settings) {
    let (format, name) = (settings.style.format, signals::name(delivery.number()));
    // First, so that none of the report's own memory is taken for the program's.
    let mapping = attempt(|| details::mapping(delivery)).flatten();
    let own = Thread {
        id: tasks::own_id(),
        name: tasks::own_name(),
        ..threads::walk(0, &delivery.frame, format)
    };
    let mut report = Report {
        event: Some(delivery.event(&name, is_fatal, own.frames.len() > 1)),
        // While the other threads still run: an exception may need a lock to tell its text.
        details: Details {
            mapping,
            ..details::gather(delivery, &own, is_fatal)
        },
        threads: alloc::vec![own],
        ..Report::default()
    };
    if settings.has_all_threads && threads::add_others(&mut report.threads, format).is_none() {
        report.note(THREADS_MISSING);
    }
    naming::complete(
        &mut report,
        naming::Modules::Local,
        settings.style.keeps_start_up,
    );

    let send = |descriptor| {
        let mut output = Output::new(descriptor);
        formats::write(&report, format, descriptor, &mut output);
        output.flush()
    };
    match &settings.destination {
        Destination::Descriptor(log) => drop(log.for_writing().map(send)),
        Destination::File(pattern) => {
            // Should memory run out, the descriptor must still be closed.
            let send_to = |file| attempt(|| send(file)).unwrap_or(Err(Errno(libc::ENOMEM)));
            if let Err(error) = report_file::append(pattern, &send_to) {
                complain(format_args!(
                    "cannot write to {}: {}",
                    Printable(pattern),
                    report_file::reason(error)
                ));
                let _ = Log::STANDARD_ERROR.for_writing().map(send);
            }
        }
    }
}
