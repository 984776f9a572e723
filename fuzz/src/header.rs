//! What the targets use of `outwards.h`. Every struct here is a prefix of the header's.

use std::ffi::{c_char, c_int, c_void};

pub const LINK: usize = 60;
pub const FP: usize = 61;
pub const SP: usize = 62;
pub const IP: usize = 63;
pub const FORMAT_COUNT: u32 = 4;

#[repr(C)]
pub struct Registers {
    pub mask: u64,
    pub values: [u64; 64],
}

#[repr(C)]
pub struct Thread {
    pub size: usize,
    pub id_and_signal: [i32; 2],
    pub registers: Registers,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub address: u64,
    pub flags: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct WalkOptions {
    pub size: usize,
    pub skip: usize,
    pub flags: u64,
    pub stack_start: u64,
    pub stack_end: u64,
    pub stack_copy: *const u8,
}

#[repr(C)]
pub struct PrintOptions {
    pub size: usize,
    pub format: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct SpaceOptions {
    pub size: usize,
    pub root: *const c_char,
    pub program: *const c_char,
    pub session: Handle,
}

#[repr(C)]
#[derive(Default)]
pub struct Mapping {
    pub size: usize,
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub path: *const c_char,
    pub build_id: *const u8,
    pub build_id_size: usize,
    pub contents: *const u8,
    pub contents_size: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct Code {
    pub size: usize,
    pub name: *const c_char,
    pub start: u64,
    pub length: u64,
    pub eh_frame: *const u8,
    pub eh_frame_size: usize,
}

pub type Handle = *mut c_void;
pub type Cursor = [u64; 256];

unsafe extern "C" {
    pub safe fn outwards_prepare_thread() -> c_int;
    pub fn outwards_register_code(code: &Code, registration: &mut Handle) -> c_int;
    pub fn outwards_unregister_code(registration: Handle);
    pub fn outwards_space_create(arch: u32, options: &SpaceOptions, space: &mut Handle) -> c_int;
    pub fn outwards_space_open_core(
        path: *const c_char,
        options: &SpaceOptions,
        space: &mut Handle,
    ) -> c_int;
    pub fn outwards_session_create(session: &mut Handle) -> c_int;
    pub fn outwards_session_release(session: Handle);
    pub fn outwards_space_destroy(space: Handle);
    pub fn outwards_space_add_mapping(space: Handle, mapping: &Mapping) -> c_int;
    pub fn outwards_space_thread(space: Handle, index: usize, thread: &mut Thread) -> c_int;
    pub fn outwards_trace_registers(
        space: Handle,
        registers: &Registers,
        options: &WalkOptions,
        frames: *mut Frame,
        capacity: usize,
        count: &mut usize,
    ) -> c_int;
    pub fn outwards_cursor_init_registers(
        cursor: &mut Cursor,
        space: Handle,
        registers: &Registers,
        options: &WalkOptions,
    ) -> c_int;
    pub fn outwards_cursor_next(cursor: &mut Cursor, frame: &mut Frame) -> c_int;
    pub fn outwards_cursor_registers(cursor: &mut Cursor, registers: &mut Registers) -> c_int;
    pub fn outwards_print(
        space: Handle,
        frames: *const Frame,
        count: usize,
        end: c_int,
        options: &PrintOptions,
        descriptor: c_int,
    ) -> c_int;
    pub fn outwards_print_stored(
        json: *const u8,
        size: usize,
        files: *const *const c_char,
        file_count: usize,
        options: &PrintOptions,
        descriptor: c_int,
    ) -> c_int;
}
