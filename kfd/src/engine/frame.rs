//! The packets that open and close every submission, encoded once for each queue.

use kfd_abi::packet::Cursor;

use super::Encoder;
use crate::error::Result;
use crate::sync::counter::Counter;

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
    pub(crate) fn new(encoder: &Encoder, counter: &Counter, value: u64) -> Result<Self> {
        let word = counter.address(value);
        Ok(Self {
            opening: Template::new(&|out, after| encoder.open(out, word, after))?,
            closing: Template::new(&|out, value| encoder.close(out, word, value, &counter.event))?,
        })
    }

    #[inline]
    pub(crate) fn dwords(&self) -> usize {
        usize::from(self.opening.len) + usize::from(self.closing.len)
    }

    /// Starts a submission that runs once the timeline has reached `after`, and returns where its
    /// body goes. It may scribble on the start of that.
    ///
    /// # Safety
    ///
    /// Half of [`Self::MAX_DWORDS`] can be written at `out`.
    #[inline(always)]
    pub(crate) unsafe fn open(&self, out: *mut u32, after: u32) -> *mut u32 {
        // SAFETY: the caller's promise, and `len` is no more than that.
        unsafe {
            self.opening.write(out, after);
            out.add(self.opening.len.into())
        }
    }

    /// Ends a submission that takes the timeline to `value`.
    ///
    /// # Safety
    ///
    /// As [`Self::open`].
    #[inline(always)]
    pub(crate) unsafe fn close(&self, out: *mut u32, value: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.closing.write(out, value) }
    }
}
