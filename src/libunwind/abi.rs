//! libunwind's types and error codes, laid out as in its releases 1.6 to 1.8.

use core::ffi::{CStr, c_char, c_int, c_void};

/// `unw_word_t`
pub type Word = usize;

/// An error is a negative number: one of those below, or whatever a client's accessor returned.
pub type Outcome<T = ()> = Result<T, c_int>;

pub const UNSPECIFIED: c_int = -1;
pub const NO_MEMORY: c_int = -2;
pub const BAD_REGISTER: c_int = -3;
pub const READ_ONLY_REGISTER: c_int = -4;
pub const BAD_FRAME: c_int = -7;
pub const INVALID: c_int = -8;
pub const BAD_VERSION: c_int = -9;
pub const NO_INFO: c_int = -10;

/// The code that C expects for an outcome.
#[inline]
pub fn code(outcome: Outcome) -> c_int {
    outcome.err().unwrap_or(0)
}

/// The outcome that an accessor's code means.
#[inline]
pub fn outcome(code: c_int) -> Outcome {
    if code < 0 { Err(code) } else { Ok(()) }
}

export! {
    /// Takes the code with either sign. Programs print these strings, so they are libunwind's.
    ["_U"] fn strerror(code: c_int) -> *const c_char {
        const MESSAGES: [&CStr; 11] = [
            c"no error",
            c"unspecified (general) error",
            c"out of memory",
            c"bad register number",
            c"attempt to write read-only register",
            c"stop unwinding",
            c"invalid IP",
            c"bad frame",
            c"unsupported operation or bad value",
            c"unwind info has unsupported version",
            c"no unwind info found",
        ];
        let message = MESSAGES.get(code.unsigned_abs() as usize);
        message.unwrap_or(&c"invalid error code").as_ptr()
    }
}

pub const FORMAT_DYNAMIC: c_int = 0;
pub const FORMAT_TABLE: c_int = 1;
pub const FORMAT_REMOTE_TABLE: c_int = 2;
pub const FORMAT_IP_OFFSET: c_int = 4;

/// `unw_proc_info_t` without its last member, which some releases lack.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ProcedureInfo {
    pub start: Word,
    pub end: Word,
    pub lsda: Word,
    pub handler: Word,
    pub gp: Word,
    pub flags: Word,
    pub format: c_int,
    pub unwind_info_size: c_int,
    pub unwind_info: Word,
}

/// `unw_dyn_info_t`. Its union is four words that `format` gives a meaning.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DynamicInfo {
    pub next: Word,
    pub previous: Word,
    pub start: Word,
    pub end: Word,
    pub gp: Word,
    pub format: i32,
    pub padding: i32,
    pub load_offset: Word,
    pub name: Word,
    /// For [`FORMAT_DYNAMIC`], the personality routine.
    pub segment_base: Word,
    /// In words. For [`FORMAT_DYNAMIC`], its first four bytes are the flags.
    pub table_length: Word,
    pub table: Word,
}

/// `unw_addr_space_t`
pub type Space = *const c_void;
pub type Argument = *mut c_void;

pub type FindProcedure =
    unsafe extern "C" fn(Space, Word, *mut ProcedureInfo, c_int, Argument) -> c_int;
pub type Access<Key, Value> =
    unsafe extern "C" fn(Space, Key, *mut Value, c_int, Argument) -> c_int;
pub type GetName =
    unsafe extern "C" fn(Space, Word, *mut c_char, usize, *mut Word, Argument) -> c_int;

/// `unw_accessors_t`, as far as all releases agree on it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Accessors {
    pub find_proc_info: Option<FindProcedure>,
    pub put_unwind_info: Option<unsafe extern "C" fn(Space, *mut ProcedureInfo, Argument)>,
    pub get_dyn_info_list_addr: Option<unsafe extern "C" fn(Space, *mut Word, Argument) -> c_int>,
    pub access_mem: Option<Access<Word, Word>>,
    pub access_reg: Option<Access<c_int, Word>>,
    pub access_fpreg: Option<Access<c_int, c_void>>,
    pub resume: Option<unsafe extern "C" fn(Space, *mut c_void, Argument) -> c_int>,
    pub get_proc_name: Option<GetName>,
}

impl Accessors {
    /// Whether a walk would see the same through both.
    #[inline]
    pub fn walks_like(&self, other: &Self) -> bool {
        let used = |table: &Self| {
            (
                table.find_proc_info.map(|function| function as usize),
                table.access_mem.map(|function| function as usize),
                table.access_reg.map(|function| function as usize),
            )
        };
        used(self) == used(other)
    }
}

/// `unw_accessors_t` as of release 1.8. Release 1.7 has nine members, with the last of these for
/// its ninth, and nothing says which table a client has.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccessorTable {
    pub common: Accessors,
    pub get_elf_filename: Option<GetName>,
    /// `get_proc_ip_range` and `ptrauth_insn_mask`, which no walk asks.
    pub unused: [Word; 2],
}

/// Exports the module's `ACCESSORS`. Programs hold copies of such a table, so it is recognised by its
/// contents. The symbol has the size of release 1.6, since the loader warns of one that is larger than
/// a program's copy. A client of release 1.8 that uses it in place finds the later members behind it.
macro_rules! exported_accessors {
    ($table:ident, $get_elf_filename:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(link_section = concat!(".data.outwards", stringify!($table)))]
        static mut $table: Accessors = ACCESSORS;

        core::arch::global_asm!(
            concat!(".pushsection .data.outwards", stringify!($table), ", \"aw\""),
            ".subsection 1",
            ".dc.a {}, 0, 0",
            ".popsection",
            sym $get_elf_filename,
        );
    };
}
pub(super) use exported_accessors;

/// Room for a `unw_fpreg_t`. A narrower register fills its first bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Float(pub [u8; 16]);

impl Float {
    pub fn of(bytes: &[u8]) -> Self {
        let mut value = Self::default();
        value.0[..bytes.len()].copy_from_slice(bytes);
        value
    }

    /// The low half, which is all that a call preserves.
    pub fn double(self) -> u64 {
        u64::from_ne_bytes(self.0.as_chunks().0[0])
    }
}
