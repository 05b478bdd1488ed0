//! Letting a command start early.

use core::ops::{Deref, DerefMut};

pub trait Overlaps {
    fn set_overlap(&mut self, overlap: bool);
}

/// A queue or a batch whose next command may start before the earlier ones have finished. Dropping
/// it ends the permission, so a command that fails does not hand it on.
///
/// It waives the order that shared buffers give: if one command writes what the other uses, the
/// data is unspecified, and the software GPU reports a missing barrier. Other queues are still
/// waited for.
#[derive(Debug)]
#[must_use = "it applies to a command given through it, as in `queue.overlap().launch(…)`"]
pub struct Overlap<'a, T: Overlaps>(&'a mut T);

impl<'a, T: Overlaps> Overlap<'a, T> {
    #[inline(always)]
    pub(crate) fn new(inner: &'a mut T) -> Self {
        inner.set_overlap(true);
        Self(inner)
    }
}

impl<T: Overlaps> Deref for Overlap<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.0
    }
}

impl<T: Overlaps> DerefMut for Overlap<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.0
    }
}

impl<T: Overlaps> Drop for Overlap<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set_overlap(false);
    }
}
