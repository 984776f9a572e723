//! The namespace, type or function that an entry stands in. Entries have no link to their parents.

use alloc::boxed::Box;
use alloc::vec::Vec;

use gimli::DwTag;
use gimli::constants as dw;

use super::unit::Unit;
use crate::elf::Fault;
use crate::symbols::access::Access;

/// Children that take more bytes than this are worth an index.
const LARGE: usize = 1024;

/// Places throughout a unit from which a search for an entry can start.
pub struct Outline {
    /// An entry's offset, and the offset of its scope, or 0. About one in every [`LARGE`] bytes.
    marks: Box<[Mark]>,
}

#[derive(Clone, Copy)]
struct Mark {
    offset: usize,
    scope: usize,
}

fn is_scope(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_namespace
            | dw::DW_TAG_class_type
            | dw::DW_TAG_structure_type
            | dw::DW_TAG_union_type
            | dw::DW_TAG_subprogram
    )
}

/// Visits the entries from `start` on, until `visit` says no or their list ends. It passes over the
/// children of an entry if they end where `is_skipped`. The flag marks the first entry after a list.
fn traverse(
    unit: &Unit,
    start: Mark,
    is_skipped: impl Fn(usize, usize) -> bool,
    mut visit: impl FnMut(Mark, bool) -> bool,
    access: &Access,
) -> Result<(), Fault> {
    let mut entries = unit.entries(start.offset, access)?;
    let (mut scopes, mut follows_list) = (alloc::vec![start.scope], false);
    while let Some(&scope) = scopes.last()
        && !entries.reader.is_at_end()
    {
        let offset = entries.reader.offset;
        let Some(abbreviation) = entries.next()? else {
            scopes.pop();
            follows_list = true;
            continue;
        };
        if !visit(Mark { offset, scope }, core::mem::take(&mut follows_list)) {
            break;
        }
        match entries.skip_for_sibling(abbreviation)? {
            Some(end) if is_skipped(offset, end) => entries.reader.offset = end,
            _ if !abbreviation.has_children() => {}
            _ => scopes.push(if is_scope(abbreviation.tag) {
                offset
            } else {
                scope
            }),
        }
    }
    Ok(())
}

impl Outline {
    pub fn of(unit: &Unit, access: &Access) -> Result<Self, Fault> {
        let root = Mark {
            offset: unit.root.offset,
            scope: 0,
        };
        let (mut marks, mut last) = (Vec::from([root]), root.offset);
        // A search ends with the list that it starts in, so the end of any list needs a mark.
        let visit = |mark: Mark, follows_list| {
            if follows_list || mark.offset - last > LARGE {
                marks.push(mark);
                last = mark.offset;
            }
            true
        };
        traverse(
            unit,
            root,
            |start, end| end - start < 16 * LARGE,
            visit,
            access,
        )?;
        Ok(Self {
            marks: marks.into(),
        })
    }

    /// The offset of the innermost scope around the entry at `offset`.
    pub fn scope_of(
        &self,
        unit: &Unit,
        offset: usize,
        access: &Access,
    ) -> Result<Option<usize>, Fault> {
        let before = self.marks.partition_point(|mark| mark.offset <= offset);
        let start = *self.marks[..before].last().ok_or(Fault::Corrupt)?;
        let mut scope = 0;
        let visit = |mark: Mark, _| {
            scope = if mark.offset == offset { mark.scope } else { 0 };
            mark.offset < offset
        };
        traverse(unit, start, |_, end| end <= offset, visit, access)?;
        Ok((scope != 0).then_some(scope))
    }
}
