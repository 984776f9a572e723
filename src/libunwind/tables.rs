//! The searches that a client's `find_proc_info` calls once it has found a module's table.

use super::abi::{
    Argument, BAD_VERSION, DynamicInfo, FORMAT_IP_OFFSET, FORMAT_REMOTE_TABLE, FORMAT_TABLE,
    INVALID, NO_INFO, Outcome, ProcedureInfo, Space as Handle, Word,
};
use super::procedures;
use super::target::Target;
use core::ffi::{CStr, c_char, c_int};
use core::mem::MaybeUninit;
use outwards::internals::space::Module;
use outwards::internals::space::accessors::{Accessed, HeaderFault, RuleLocation, SortedTable};
use outwards::internals::space::foreign::{Root, module_of_file};

/// The length of a table that stands for all tables of an image.
const IMAGE_MARK: Word = 0x6f75_7477;

impl DynamicInfo {
    pub fn sorted_table(&self) -> Option<SortedTable> {
        let code_base = match self.format {
            FORMAT_REMOTE_TABLE => self.segment_base,
            FORMAT_IP_OFFSET => self.start,
            _ => return None,
        };
        Some(SortedTable {
            address: self.table as u64,
            size: self.table_length.saturating_mul(size_of::<Word>()) as u64,
            code_base: code_base as u64,
            fde_base: self.segment_base as u64,
        })
    }

    pub fn search(
        &self,
        target: &Target,
        address: u64,
        needs_rules: bool,
    ) -> Outcome<ProcedureInfo> {
        if (self.format, self.table_length) == (FORMAT_TABLE, IMAGE_MARK) {
            let mut view = Accessed::new(target, None);
            // SAFETY: only `dwarf_find_debug_frame` writes the mark, and its root lasts for good.
            let module = unsafe { Module::of_file_token(self.table, self.segment_base as u64) };
            view.assume(RuleLocation::Module(module))?;
            return procedures::describe(&mut view, address, needs_rules);
        }
        let table = self.sorted_table().ok_or(INVALID)?;
        let info = search(target, &table, address, needs_rules)?;
        Ok(ProcedureInfo {
            gp: self.gp,
            ..info
        })
    }
}

fn search(
    target: &Target,
    table: &SortedTable,
    address: u64,
    needs_rules: bool,
) -> Outcome<ProcedureInfo> {
    let mut view = Accessed::new(target, None);
    let fde = table.search(&mut view, address);
    view.assume(RuleLocation::Fde(
        fde.ok_or_else(|| view.failure().unwrap_or(NO_INFO))?,
    ))?;
    procedures::describe(&mut view, address, needs_rules)
}

/// Searches the `.eh_frame_hdr` at `header` in the target.
pub fn search_header(
    target: &Target,
    header: u64,
    address: u64,
    needs_rules: bool,
) -> Outcome<ProcedureInfo> {
    let mut view = Accessed::new(target, None);
    let table = SortedTable::of_header(&mut view, header).map_err(|fault| match fault {
        HeaderFault::Version => BAD_VERSION,
        HeaderFault::Encoding => INVALID,
        HeaderFault::Unreadable => view.failure().unwrap_or(INVALID),
    })?;
    search(target, &table, address, needs_rules)
}

export! {
    ["_U", "_UL"] fn dwarf_search_unwind_table(
        space: Handle,
        ip: Word,
        table: &DynamicInfo,
        info: *mut ProcedureInfo,
        needs_rules: c_int,
        argument: Argument,
    ) -> c_int {
        // SAFETY: the client's promise.
        unsafe {
            let target = Target::new(space, argument);
            procedures::deliver(
                target.and_then(|target| table.search(&target, ip as u64, needs_rules != 0)),
                info,
            )
        }
    }
}

export! {
    ["_U", "_UL"] fn get_proc_info_in_range(
        start: Word,
        end: Word,
        header: Word,
        _header_size: Word,
        _exidx: Word,
        _exidx_size: Word,
        space: Handle,
        ip: Word,
        info: *mut ProcedureInfo,
        needs_rules: c_int,
        argument: Argument,
    ) -> c_int {
        if header == 0 || !(start..end).contains(&ip) {
            return NO_INFO;
        }
        // SAFETY: the client's promise.
        unsafe {
            let search =
                |target| search_header(&target, header as u64, ip as u64, needs_rules != 0);
            procedures::deliver(Target::new(space, argument).and_then(search), info)
        }
    }
}

export! {
    /// Describes the tables of the file at `path` for a search. Returns 1, or else `found`.
    ["_U", "_UL"] fn dwarf_find_debug_frame(
        found: c_int,
        table: &mut MaybeUninit<DynamicInfo>,
        _ip: Word,
        bias: Word,
        path: *const c_char,
        start: Word,
        end: Word,
    ) -> c_int {
        // SAFETY: the client gives a terminated path or NULL.
        let name = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
        name.and_then(|name| module_of_file(name.to_bytes(), b"", &Root::default()).ok())
            .map_or(found, |module| {
                table.write(DynamicInfo {
                    start,
                    end,
                    format: FORMAT_TABLE,
                    name: path as Word,
                    segment_base: bias,
                    table_length: IMAGE_MARK,
                    table: module.file_token() as Word,
                    ..DynamicInfo::default()
                });
                1
            })
    }
}
