//! Copies and fills of rows that lie a fixed distance apart.

use super::commands::{self, Sink};
use crate::engine::blit::BlitArguments;
use crate::engine::command::Command;
use crate::error::{Result, error};
use crate::memory::region::Region;
use crate::sync::uses::Access;

/// A row this long is worth a command of its own.
const LONG_ROW_BYTES: usize = 1 << 20;

/// Rows of a buffer, counted in its elements. The first starts where the buffer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// The length of each.
    pub width: usize,
    /// How many there are.
    pub height: usize,
    /// From the start of one to the start of the next.
    pub pitch: usize,
}

/// Rows that lie inside their memory, counted in bytes.
struct Checked<'a> {
    region: &'a Region,
    rows: Rows,
}

impl<'a> Checked<'a> {
    /// `None` if there is nothing in them.
    fn new(region: &'a Region, rows: Rows, size: usize) -> Result<Option<Self>> {
        let Rows { width, height, pitch } = rows;
        if width == 0 || height == 0 {
            return Ok(None);
        }
        if pitch < width {
            return Err(error!(Invalid, "rows of {width} elements cannot be {pitch} apart"));
        }
        region.locate(..(height - 1).saturating_mul(pitch).saturating_add(width), size)?;
        let pitch = if height == 1 { width } else { pitch };
        Ok(Some(Self { region, rows: Rows { width: width * size, height, pitch: pitch * size } }))
    }

    fn is_dense(&self) -> bool {
        self.rows.pitch == self.rows.width
    }

    /// From the start of row `first` to the end of the `count` rows there.
    fn span(&self, first: usize, count: usize) -> Result<Region> {
        let Rows { width, pitch, .. } = self.rows;
        self.region.slice(first * pitch..(first + count - 1) * pitch + width, 1)
    }

    fn whole(&self) -> Result<Region> {
        self.span(0, self.rows.height)
    }

    /// Whether a byte is in both. They have the same width and height.
    fn overlaps(&self, other: &Self) -> Result<bool> {
        let start = |of: &Self, row| of.region.address.get() + (row * of.rows.pitch) as u64;
        let (Rows { width, height, .. }, mut ours, mut theirs) = (self.rows, 0, 0);
        let may_overlap = self.whole()?.overlaps(&other.whole()?);
        while may_overlap && ours < height && theirs < height {
            let (a, b) = (start(self, ours), start(other, theirs));
            if a.abs_diff(b) < width as u64 {
                return Ok(true);
            }
            *(if a < b { &mut ours } else { &mut theirs }) += 1;
        }
        Ok(false)
    }

    /// Calls `each` with the first and the count of each run of rows that one command does. A
    /// count above 1 is for the copy kernel.
    fn in_runs(
        &self,
        has_kernel: bool,
        each: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        let Rows { width, height, .. } = self.rows;
        let by_kernel = has_kernel && width < LONG_ROW_BYTES;
        let most = if by_kernel { BlitArguments::max_rows(width) } else { 1 };
        (0..height).step_by(most).try_for_each(|first| each(first, most.min(height - first)))
    }
}

pub(crate) fn copy(
    sink: &mut dyn Sink,
    (to, rows): (&Region, Rows),
    (from, pitch): (&Region, usize),
    size: usize,
) -> Result<()> {
    let from = Checked::new(from, Rows { pitch, ..rows }, size)?;
    let (Some(to), Some(from)) = (Checked::new(to, rows, size)?, from) else { return Ok(()) };
    if to.is_dense() && from.is_dense() {
        return commands::copy(sink, &to.whole()?, &from.whole()?, size);
    }
    if to.overlaps(&from)? {
        let (to, from) = (to.region, from.region);
        return Err(error!(Invalid, "cannot copy rows of {from:?} onto {to:?}: they overlap"));
    }
    to.in_runs(sink.encoder().is_compute(), &mut |first, count| {
        let (target, source) = (to.span(first, count)?, from.span(first, count)?);
        if count == 1 {
            return commands::copy(sink, &target, &source, size);
        }
        let bytes = to.rows.width as u64;
        let row = Command::Copy { to: target.address, from: source.address, bytes };
        let arguments = BlitArguments::of_rows(row, count, [to.rows.pitch, from.rows.pitch]);
        // The gaps keep their bytes, so this repairs nothing that a fault has spoilt.
        commands::blit(sink, arguments, row, &[(&target, Access::Write), (&source, Access::Read)])
    })
}

pub(crate) fn fill(sink: &mut dyn Sink, to: &Region, rows: Rows, element: &[u8]) -> Result<()> {
    let size = element.len();
    let Some(to) = Checked::new(to, rows, size)? else { return Ok(()) };
    if to.is_dense() {
        return commands::fill(sink, &to.whole()?, element);
    }
    // Only then do all rows have the same pattern in a dword.
    let repeats = 4 % size == 0;
    to.in_runs(repeats && sink.encoder().is_compute(), &mut |first, count| {
        let target = to.span(first, count)?;
        if count == 1 {
            return commands::fill(sink, &target, element);
        }
        let (pattern, bytes) = (commands::pattern(&target, element), to.rows.width as u64);
        let row = Command::Fill { to: target.address, pattern, bytes };
        let arguments = BlitArguments::of_rows(row, count, [to.rows.pitch, 0]);
        commands::blit(sink, arguments, row, &[(&target, Access::Write)])
    })
}
