//! What the C libraries need beyond the public interface, to imitate other libraries and to live in
//! any process. It may change in any version.

pub mod report {
    pub use crate::report::*;
}

pub mod unwind {
    pub use crate::unwind::*;
}

pub mod symbols {
    pub use crate::symbols::*;
}

pub mod space {
    pub use crate::space::*;
}

pub mod elf {
    pub use crate::elf::*;
}

pub mod arch {
    pub use crate::arch::*;
}

pub mod sys {
    pub use crate::sys::*;
}
