//! The host's copies into and out of buffers.

use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hal::QueueKind;

use super::mapped::Mapped;
use super::object::Object;
use super::region::Region;
use crate::queue::channel::Channel;
use crate::queue::commands;
use crate::sync::uses::Access;
use crate::{Device, ErrorKind, Memory, QueueOptions, Result};

/// The host fills or empties one half of the staging memory while the engine works on the other.
const HALF_BYTES: usize = 2 << 20;

/// A device's own queue and staging memory, for memory that the host cannot reach.
pub(crate) struct Mover {
    // First, so that it drains before the staging memory goes.
    channel: Channel,
    staging: Object,
}

impl Mover {
    fn new(device: &Device) -> Result<Self> {
        let (process, gpu) = (&device.0.process, device.index());
        let open =
            |kind| Channel::new(process, gpu, kind, &QueueOptions::new().ring_bytes(16 << 10));
        let channel = match process.sdma_transfers[gpu].load(Relaxed).then(|| open(QueueKind::Sdma))
        {
            None => open(QueueKind::Compute),
            Some(Err(error))
                if matches!(error.kind(), ErrorKind::NoQueue | ErrorKind::Unsupported) =>
            {
                open(QueueKind::Compute)
            }
            Some(result) => result,
        }?;
        Ok(Self {
            channel,
            staging: process.allocate_object(gpu, 2 * HALF_BYTES, Memory::MAILBOX)?,
        })
    }

    fn half(&self, piece: usize) -> Mapped {
        self.staging.start().add(piece % 2 * HALF_BYTES)
    }

    /// Starts to copy a piece of `region` to or from its half, and returns the submission.
    fn start(&mut self, region: &Region, piece: usize, access: Access) -> Result<u64> {
        let offset = piece * HALF_BYTES;
        let (there, here) =
            (region.address.wrapping_add(offset as u64), GpuAddr::new(self.half(piece).addr()));
        let (to, from) = if access == Access::Write { (there, here) } else { (here, there) };
        let bytes = (region.bytes - offset).min(HALF_BYTES);
        commands::copy_bytes(&mut self.channel, to, from, bytes, &[(region, access)])?;
        Ok(self.channel.last())
    }

    fn wait(&self, submission: u64) -> Result<()> {
        self.channel.wait_until(submission, "a copy")
    }

    fn write(&mut self, region: &Region, data: &[u8]) -> Result<()> {
        let mut busy_until = [0; 2];
        for (piece, bytes) in data.chunks(HALF_BYTES).enumerate() {
            self.wait(busy_until[piece % 2])?;
            // SAFETY: the engine is done with this half, and the device's lock keeps others out.
            unsafe { self.half(piece).write(bytes) };
            busy_until[piece % 2] = self.start(region, piece, Access::Write)?;
        }
        Ok(())
    }

    fn read(&mut self, region: &Region, data: &mut [u8]) -> Result<()> {
        let pieces = data.len().div_ceil(HALF_BYTES);
        let mut next = self.start(region, 0, Access::Read)?;
        for (piece, bytes) in data.chunks_mut(HALF_BYTES).enumerate() {
            let this = next;
            if piece + 1 < pieces {
                next = self.start(region, piece + 1, Access::Read)?;
            }
            self.wait(this)?;
            // SAFETY: as in `write`.
            unsafe { self.half(piece).read(bytes) };
        }
        Ok(())
    }
}

impl Device {
    /// Runs `work` with an idle mover, and waits for what it submits.
    fn with_mover(&self, work: &mut dyn FnMut(&mut Mover) -> Result<()>) -> Result<()> {
        let mut mover = self.0.mover.lock(self.process()?.os());
        mover.take_if(|mover| mover.channel.check().is_err());
        let mover = match &mut *mover {
            Some(mover) => mover,
            none => none.insert(Mover::new(self)?),
        };
        mover.channel.timeout = self.timeout();
        mover.wait(mover.channel.last())?;
        work(mover)?;
        mover.wait(mover.channel.last())
    }

    /// Frees the mover's queue, and returns whether there was one.
    pub(crate) fn release_mover(&self) -> bool {
        self.process().is_ok_and(|process| self.0.mover.lock(process.os()).take().is_some())
    }
}

impl Region {
    /// Waits for the GPU, then calls `direct` with the host's address if stores there reach the
    /// memory, and `staged` if not.
    fn overwrite(
        &self,
        direct: &dyn Fn(Mapped),
        staged: &mut dyn FnMut(&mut Mover) -> Result<()>,
    ) -> Result<()> {
        let (allocation, device) = (&self.allocation, &self.allocation.device);
        let process = device.process()?;
        allocation.wait_idle(device.timeout())?;
        if self.bytes == 0 {
            return Ok(());
        }
        let is_vram = allocation.memory().is_vram();
        let flush = match self.host() {
            Some(_) if is_vram => device.gpu().flush_register(&process.link)?,
            _ => None,
        };
        let Some(host) = self.host().filter(|_| !is_vram || flush.is_some()) else {
            return device.with_mover(staged);
        };
        let alone = allocation.block().object.host_access.lock(process.os());
        direct(host);
        if let Some(register) = flush {
            register.flush();
            // The store only asks for the flush. A read pushes it out, as in the driver's
            // `amdgpu_hdp_generic_flush`, before another GPU's doorbell can overtake it.
            // SAFETY: the region is mapped and not empty, and the lock keeps other threads out.
            unsafe { host.add(self.bytes - 1).as_ptr::<u8>().read_volatile() };
        }
        drop(alone);
        allocation.uses.overwritten(process.os());
        Ok(())
    }

    /// `data` is as long as the region.
    pub(crate) fn write(&self, data: &[u8]) -> Result<()> {
        assert_eq!(data.len(), self.bytes);
        // SAFETY: the region is mapped, and `overwrite` keeps other threads out.
        self.overwrite(&|host| unsafe { host.write_racing(data) }, &mut |mover| {
            mover.write(self, data)
        })
    }

    /// Only for a new allocation.
    pub(crate) fn zero(&self) -> Result<()> {
        // SAFETY: the region is mapped, and nobody else has it yet.
        let direct = |host: Mapped| unsafe { host.as_ptr::<u8>().write_bytes(0, self.bytes) };
        self.overwrite(&direct, &mut |mover| commands::fill_dwords(&mut mover.channel, self, &[0]))
    }

    /// `data` is as long as the region.
    pub(crate) fn read(&self, data: &mut [u8]) -> Result<()> {
        assert_eq!(data.len(), self.bytes);
        let (allocation, device) = (&self.allocation, &self.allocation.device);
        allocation.wait_idle(device.timeout())?;
        allocation.check_intact()?;
        // The CPU reads VRAM uncached, and through a cache of the GPU's that we cannot invalidate.
        match self.host().filter(|_| !allocation.memory().is_vram()) {
            _ if data.is_empty() => Ok(()),
            Some(host) => {
                let _alone = allocation.block().object.host_access.lock(device.process()?.os());
                // SAFETY: the region is mapped, and the lock keeps other threads out.
                unsafe { host.read_racing(data) };
                Ok(())
            }
            None => device.with_mover(&mut |mover| mover.read(self, data)),
        }
    }
}
