//! The targets whose input is text: settings, stored reports and mangled symbols.

use crate::client::style;
use outwards::internals::report::{Settings, annotations, print_stored};
use outwards::internals::symbols;
use outwards::internals::sys::side_stack;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null;
use std::sync::LazyLock;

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
    static SINK: LazyLock<File> = LazyLock::new(|| File::create("/dev/null").unwrap());
    // SAFETY: no other thread reads the environment, which is put back before the table goes.
    unsafe {
        let usual = (&raw mut environ).replace(table.as_ptr());
        side_stack::run(Settings::read_all);
        side_stack::run(annotations::read_setting);
        let _ = print_stored(
            report,
            &mut std::iter::empty(),
            style(input.len()),
            SINK.as_raw_fd(),
        );
        environ = usual;
    }
    // This also reads the text format.
    let (options, style) = (Default::default(), style(input.len()));
    let _ = outwards::Session::new()
        .and_then(|session| session.print_stored(input, &[], options, style, SINK.as_fd()));
}

pub fn demangle(symbol: &[u8]) {
    // The side stack is what its depth must fit in.
    side_stack::run(|| symbols::demangle(symbol));
}
