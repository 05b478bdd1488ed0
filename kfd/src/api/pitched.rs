//! Copies and fills of rows, as in an image or part of a matrix.

use crate::submit::pitched::{self, Rows};
use crate::{Batch, Element, Engine, Fence, Queue, Result, Storage};

impl<E: Engine> Queue<E> {
    /// Overwrites `rows` of `to` with as many rows of `from`, which start `from_pitch` elements
    /// apart. A compute queue does many rows at once, and a copy engine takes a command for each.
    ///
    /// ```
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// let (tile, mut image) = (gpu.upload(b"abcd")?, gpu.upload(b"........")?);
    /// let rows = kfd::Rows { width: 2, height: 2, pitch: 4 };
    /// gpu.compute_queue()?.copy_pitched(&mut image.slice(1..)?, rows, &tile, 2)?;
    /// assert_eq!(image.to_vec()?, b".ab..cd.");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if a pitch is less than the width, a row leaves its buffer, or two rows overlap.
    pub fn copy_pitched<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        rows: Rows,
        from: &impl Storage<T>,
        from_pitch: usize,
    ) -> Result<Fence> {
        let (to, from) = ((to.region(), rows), (from.region(), from_pitch));
        pitched::copy(&mut self.state.channel, to, from, size_of::<T>()).map(|()| self.fence())
    }

    /// Sets every element of `rows` to `value`.
    ///
    /// # Errors
    ///
    /// As [`fill`](Self::fill) and [`copy_pitched`](Self::copy_pitched).
    pub fn fill_pitched<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        rows: Rows,
        value: T,
    ) -> Result<Fence> {
        pitched::fill(&mut self.state.channel, to.region(), rows, value.as_bytes())
            .map(|()| self.fence())
    }
}

impl<E: Engine> Batch<E> {
    /// See [`Queue::copy_pitched`].
    pub fn copy_pitched<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        rows: Rows,
        from: &impl Storage<T>,
        from_pitch: usize,
    ) -> Result<()> {
        let (to, from) = ((to.region(), rows), (from.region(), from_pitch));
        pitched::copy(&mut self.recording, to, from, size_of::<T>())
    }

    /// See [`Queue::fill_pitched`].
    pub fn fill_pitched<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        rows: Rows,
        value: T,
    ) -> Result<()> {
        pitched::fill(&mut self.recording, to.region(), rows, value.as_bytes())
    }
}
