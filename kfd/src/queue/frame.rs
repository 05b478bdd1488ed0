//! The packets that open and close every submission, encoded once for each queue.

use kfd_abi::packet::Cursor;

use super::encoder::Encoder;
use crate::Result;
use crate::sync::timeline::Timeline;

const HALF_DWORDS: usize = 16;

/// Packets in which one dword changes. Copying a whole array of constant size and patching it is
/// the cheapest way to write them.
#[derive(Clone, Copy, Default)]
struct Template {
    dwords: [u32; HALF_DWORDS],
    len: u8,
    /// If no dword changes, the last, which then lies beyond `len`.
    variable: u8,
}

impl Template {
    /// Finds the variable dword by encoding twice.
    fn new(encode: &dyn Fn(&mut Cursor<'_>, u32) -> Result<()>) -> Result<Self> {
        let [mut dwords, mut other] = [[0; HALF_DWORDS]; 2];
        encode(&mut Cursor::new(&mut other), u32::MAX)?;
        let mut out = Cursor::new(&mut dwords);
        encode(&mut out, 0)?;
        let len = out.position();
        let variable = (0..len).find(|&index| dwords[index] != other[index]);
        debug_assert!(variable.is_some() || len < HALF_DWORDS);
        Ok(Self { dwords, len: len as u8, variable: variable.unwrap_or(HALF_DWORDS - 1) as u8 })
    }

    /// # Safety
    ///
    /// `HALF_DWORDS` can be written at `out`.
    #[inline(always)]
    unsafe fn write(&self, out: *mut u32, value: u32) {
        // SAFETY: the caller's promise, and `variable` is an index into `dwords`.
        unsafe {
            out.cast::<[u32; HALF_DWORDS]>().write(self.dwords);
            out.add(self.variable.into()).write(value);
        }
    }
}

/// A submission waits for the one before and drops stale cache lines; at its end it writes its
/// results back, advances the timeline and interrupts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    opening: Template,
    closing: Template,
}

impl Frame {
    pub(crate) const MAX_DWORDS: usize = 2 * HALF_DWORDS;

    /// For the submissions in the epoch of `value`.
    pub(crate) fn new(encoder: &Encoder, timeline: &Timeline, value: u64) -> Result<Self> {
        let word = timeline.address(value);
        Ok(Self {
            opening: Template::new(&|out, after| encoder.open(out, word, after))?,
            closing: Template::new(&|out, value| encoder.close(out, word, value, &timeline.event))?,
        })
    }

    #[inline]
    pub(crate) fn dwords(&self) -> usize {
        usize::from(self.opening.len) + usize::from(self.closing.len)
    }

    /// Writes a submission that starts once the timeline has reached `after`, and takes it to
    /// `value`. Returns its length.
    #[inline(always)]
    pub(crate) fn write(
        &self,
        space: &mut [u32],
        after: u32,
        body_dwords: usize,
        value: u32,
        body: impl FnOnce(&mut Cursor<'_>) -> Result<()>,
    ) -> Result<usize> {
        assert!(space.len() >= Self::MAX_DWORDS && space.len() - Self::MAX_DWORDS >= body_dwords);
        let (start, opening) = (space.as_mut_ptr(), usize::from(self.opening.len));
        // SAFETY: `opening` is at most `HALF_DWORDS`, so by the assertion all three parts fit.
        unsafe {
            self.opening.write(start, after);
            let mut out =
                Cursor::new(core::slice::from_raw_parts_mut(start.add(opening), body_dwords));
            body(&mut out)?;
            debug_assert_eq!(out.position(), body_dwords);
            self.closing.write(start.add(opening + body_dwords), value);
        }
        Ok(self.dwords() + body_dwords)
    }
}
