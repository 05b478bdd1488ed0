//! A device's own queue and staging memory, for memory that the host cannot reach.

use kfd_hal::QueueKind;

use crate::driver::mapped::Mapped;
use crate::driver::memory_kind::Memory;
use crate::error::{ErrorKind, Result};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::submit::channel::Channel;
use crate::submit::commands;
use crate::submit::options::QueueOptions;

/// The host fills or empties one half of the staging memory while the engine works on the other.
const HALF_BYTES: usize = 2 << 20;

pub(super) struct TransferQueue {
    pub(super) channel: Channel,
    staging: Region,
}

impl TransferQueue {
    pub(super) fn new(gpu: &GpuAllocator, may_use_sdma: bool) -> Result<Self> {
        let open = |kind| {
            Channel::new(
                gpu,
                kind,
                &QueueOptions::new().ring_bytes(16 << 10).argument_bytes(4 << 10),
            )
        };
        let channel = match may_use_sdma.then(|| open(QueueKind::Sdma)) {
            None => open(QueueKind::Compute),
            Some(Err(error))
                if matches!(error.kind(), ErrorKind::NoQueue | ErrorKind::Unsupported) =>
            {
                open(QueueKind::Compute)
            }
            Some(result) => result,
        }?;
        Ok(Self { channel, staging: Region::allocate(gpu, 2, HALF_BYTES, Memory::MAILBOX)? })
    }

    /// The part of `region` with this number, its half of the staging memory, and the host's
    /// address for that.
    fn piece(&self, region: &Region, number: usize) -> Result<(Region, Region, Mapped)> {
        let (start, half) = (number * HALF_BYTES, number % 2 * HALF_BYTES);
        let piece = region.slice(start..region.bytes.min(start + HALF_BYTES), 1)?;
        let host = self.staging.allocation.block().start().add(half);
        self.staging.slice(half..half + piece.bytes, 1).map(|half| (piece, half, host))
    }

    fn wait(&self, submission: u64) -> Result<()> {
        self.channel.wait_until(submission, "a copy")
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.wait(self.channel.last())
    }

    pub(super) fn zero(&mut self, region: &Region) -> Result<()> {
        commands::fill_dwords(&mut self.channel, region, &[0])
    }

    pub(super) fn write(&mut self, region: &Region, data: &[u8]) -> Result<()> {
        let mut busy_until = [0; 2];
        for (number, bytes) in data.chunks(HALF_BYTES).enumerate() {
            let (piece, half, host) = self.piece(region, number)?;
            self.wait(busy_until[number % 2])?;
            // SAFETY: the engine is done with this half, and the device's lock keeps others out.
            unsafe { host.write(bytes) };
            commands::copy(&mut self.channel, &piece, &half, 1)?;
            busy_until[number % 2] = self.channel.last();
        }
        Ok(())
    }

    /// Starts to copy a piece to its half. Returns the submission, and where the bytes will be.
    fn fetch(&mut self, region: &Region, number: usize) -> Result<(u64, Mapped)> {
        let (piece, half, host) = self.piece(region, number)?;
        commands::copy(&mut self.channel, &half, &piece, 1).map(|()| (self.channel.last(), host))
    }

    pub(super) fn read(&mut self, region: &Region, data: &mut [u8]) -> Result<()> {
        let pieces = data.len().div_ceil(HALF_BYTES);
        let mut next = self.fetch(region, 0)?;
        for (number, bytes) in data.chunks_mut(HALF_BYTES).enumerate() {
            let (submission, host) = next;
            if number + 1 < pieces {
                next = self.fetch(region, number + 1)?;
            }
            self.wait(submission)?;
            // SAFETY: as in `write`.
            unsafe { host.read(bytes) };
        }
        Ok(())
    }
}
