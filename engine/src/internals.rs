//! What the C libraries and the fuzzer need beyond the public interface, to imitate other libraries
//! and to live in any process. It may change in any version.
//!
//! Each item is listed, because the lints take whatever can be reached from here to be in use.

pub mod report {
    pub use crate::report::{
        Destination, Log, Settings, explain_stored, note_standard_error, print_stored,
    };

    pub mod annotations {
        pub use crate::report::annotations::{read_setting, set};
    }

    pub mod crash {
        pub use crate::report::crash::{
            FATAL, InstallError, before_exit, before_signal, configure, is_asked_for, note_prctl,
            rely_on_calls, report_on, set_up,
        };

        pub mod awaited {
            pub use crate::report::crash::awaited::{
                claim, keep, of_record, report, with_unclaimed,
            };
        }

        pub mod origins {
            pub use crate::report::crash::origins::{are_wanted, note_handler, note_throw};
        }

        pub mod confinement {
            pub use crate::report::crash::confinement::{before_chroot, before_setuid};
        }

        pub mod chain {
            pub use crate::report::crash::chain::{
                is_watched, pass_on_ignored, programs_handler, resume_watching, step_aside,
                step_in, unwrap, wrap,
            };
        }

        pub mod imports {
            pub use crate::report::crash::imports::{Redirection, has, redirect, slots};
        }
    }

    pub mod escape {
        pub use crate::report::escape::Printable;
    }

    pub mod execinfo {
        pub use crate::report::execinfo::{BacktraceSymbol, Dialect, Entries, note_arguments};
    }
}

pub mod unwind {
    pub use crate::unwind::{
        AnyCursor, Cursor, Frame, Position, RegisterLocation, Trace, TraceEntry, rule_at,
        touch_first_page,
    };

    pub mod dwarf {
        pub use crate::unwind::dwarf::{FoundFde, with_entry};
    }

    pub mod procedure {
        pub use crate::unwind::procedure::{Procedure, at, frame_address, start};
    }

    pub mod registration {
        pub use crate::unwind::registration::{register, remove};
    }

    pub mod rule {
        pub use crate::unwind::rule::{Base, Kind, Rule, Source};
    }

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub mod throwing {
        pub use crate::unwind::throwing::{FindEntry, Flight, Handling};
    }

    pub mod start {
        pub use crate::unwind::start::{from_caller, from_context};
    }
}

pub mod symbols {
    pub use crate::symbols::{Detail, Line, Process, SIGNAL_TRAMPOLINE, demangle, lookup};

    pub mod verbatim {
        pub use crate::symbols::verbatim::{entry, has_lines, row};
    }
}

pub mod space {
    pub use crate::space::{
        Key, KeyRange, Local, MissingCode, Module, Protection, Record, Space, read_number,
        read_word,
    };

    pub mod accessors {
        pub use crate::space::accessors::{
            Accessed, Client, Functions, HeaderFault, RuleLocation, SortedTable,
        };
    }

    pub mod foreign {
        pub use crate::space::foreign::{
            Bytes, Core, Mapped, Mappings, Memory, Process, Remote, Root, Snapshot, Status,
            Stopped, Thread, module_of_file, threads,
        };
    }

    pub mod generated {
        pub use crate::space::generated::{Code, function};
    }

    pub mod local {
        pub use crate::space::local::{
            loaded_module, loaded_modules, module, refresh, set_up, startup_modules,
        };
    }
}

pub mod elf {
    pub use crate::elf::{Extent, Layout, Session};

    pub mod frames {
        pub use crate::elf::frames::Bases;
    }

    pub mod inflate {
        pub use crate::elf::inflate::{Inflater, SLACK, State};
    }
}

pub mod arch {
    pub use crate::arch::{
        Arch, Host, Processor, Registers, Slot, host, naked, slots_in, with_arch,
    };

    // For `with_arch!`.
    pub use crate::arch::{
        aarch64::Aarch64,
        arm::Arm,
        i386::I386,
        powerpc::{Ppc, Ppc64, Ppc64le},
        riscv64::Riscv64,
        s390x::S390x,
        x86_64::X86_64,
    };

    #[cfg(all(target_arch = "powerpc64", target_endian = "little"))]
    pub use crate::arch::powerpc::preserved;
}

pub mod sys {
    pub use crate::sys::{File, Once};

    pub mod actions {
        pub use crate::sys::actions::{Sigaction, go_through};
    }

    pub mod environment {
        pub use crate::sys::environment::is_set;
    }

    pub mod heap {
        pub use crate::sys::heap::{Heap, try_box, try_uninit};
    }

    pub mod lock {
        pub use crate::sys::lock::Lock;
    }

    pub mod output {
        pub use crate::sys::output::write_all;
    }

    pub mod probe {
        pub use crate::sys::probe::is_page_readable;
    }

    pub mod ptrace {
        #[cfg(target_arch = "aarch64")]
        pub use crate::sys::ptrace::signature_mask;
        pub use crate::sys::ptrace::{
            general_registers, peek, poke, register_set, resume, set_register_set,
        };
    }

    pub mod side_stack {
        pub use crate::sys::side_stack::run;
    }

    pub mod signal_stack {
        pub use crate::sys::signal_stack::{adopt, give_back, hide, lease, provide, restore};
    }

    pub mod syscall {
        pub use crate::sys::syscall::{Errno, keeping_errno};
    }

    pub mod thread {
        pub use crate::sys::thread::ThreadState;
    }
}
