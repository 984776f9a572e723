//! The targets whose input is text: settings, stored reports and mangled symbols.

use crate::client::{print_options, sink};
use crate::header::outwards_print_stored;
use crate::report::Settings;
use crate::sys::side_stack;
use std::ffi::CString;
use std::ptr::null;

/// Lines are the environment, up to one that begins with `{`. The rest is a report.
pub fn settings(input: &[u8]) {
    let lines = input.split_inclusive(|&byte| byte == b'\n');
    let lines: Vec<_> = lines.take_while(|line| !line.starts_with(b"{")).collect();
    let report = &input[lines.iter().map(|line| line.len()).sum()..];
    let variables = lines
        .iter()
        .filter_map(|line| CString::new([b"OUTWARDS_", line.strip_suffix(b"\n")?].concat()).ok());
    let variables: Vec<_> = variables.collect();
    let mut table: Vec<_> = variables.iter().map(|text| text.as_ptr()).collect();
    table.push(null());

    unsafe extern "C" {
        static mut environ: *const *const libc::c_char;
    }
    let options = print_options(input.len());
    // SAFETY: no other thread reads the environment, which is put back before the table goes.
    unsafe {
        let usual = (&raw mut environ).replace(table.as_ptr());
        side_stack::run(Settings::read_all);
        outwards_print_stored(report.as_ptr(), report.len(), null(), 0, &options, sink());
        environ = usual;
    }
}

pub fn demangle(symbol: &[u8]) {
    // The side stack is what its depth must fit in.
    side_stack::run(|| crate::symbols::demangle(symbol));
}
