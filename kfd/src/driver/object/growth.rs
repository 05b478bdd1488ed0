//! An object that is only a range of addresses, with other objects put behind it from its start.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kfd_hal::GpuId;

use super::{LARGE_PAGE, Object};
use crate::driver::connection::{Connection, PAGE};
use crate::driver::gpu::Gpu;
use crate::driver::memory_kind::Memory;
use crate::error::Result;
use crate::lock::Mutex;
use crate::rank::Rank;

#[derive(Default)]
pub(super) struct Pieces {
    objects: Vec<Object>,
    bytes: usize,
    /// Where a new piece must be mapped.
    mapped_on: Vec<GpuId>,
}

impl Pieces {
    pub(super) fn map_on(&mut self, gpu: &Gpu) -> Result<()> {
        if !self.mapped_on.contains(&gpu.id()) {
            self.objects.iter().try_for_each(|piece| piece.map_on(gpu))?;
            self.mapped_on.push(gpu.id());
        }
        Ok(())
    }

    pub(super) fn unmap_from(&mut self, gpu: &Gpu) -> Result<()> {
        self.mapped_on.retain(|&id| id != gpu.id());
        self.objects.iter().try_for_each(|piece| piece.unmap_from(gpu))
    }
}

impl Object {
    /// Addresses for `bytes`, with no memory behind them yet.
    pub(crate) fn growable(
        connection: &Connection,
        gpu: &Gpu,
        bytes: usize,
        memory: Memory,
    ) -> Result<Self> {
        let mut object = Self::reserve(connection, gpu, bytes, memory)?;
        object.host = memory.is_host_visible().then_some(object.start);
        object.pieces = Some(Box::new(Mutex::new(Rank::Pieces, Pieces::default())));
        Ok(object)
    }

    pub(crate) fn is_growable(&self) -> bool {
        self.pieces.is_some()
    }

    /// How many of its bytes have memory behind them.
    pub(crate) fn backed_bytes(&self) -> usize {
        let os = self.reservation.connection.os();
        self.pieces.as_ref().map_or(self.bytes, |pieces| pieces.lock(os).bytes)
    }

    /// Puts memory behind its first `bytes`. `owner` is one of `gpus`.
    pub(crate) fn grow(&self, owner: &Gpu, gpus: &[Gpu], bytes: usize) -> Result<()> {
        let Some(pieces) = &self.pieces else { return Ok(()) };
        let mut pieces = pieces.lock(self.reservation.connection.os());
        let unit = if bytes >= LARGE_PAGE { LARGE_PAGE } else { PAGE };
        let (start, end) = (pieces.bytes, bytes.next_multiple_of(unit).min(self.bytes));
        if end > start {
            let reservation = self.reservation.clone();
            let piece =
                Self::within(reservation, start, end - start, owner, self.memory).back(owner)?;
            let mut users = gpus.iter().filter(|gpu| pieces.mapped_on.contains(&gpu.id()));
            users.try_for_each(|gpu| piece.map_on(gpu))?;
            pieces.objects.push(piece);
            pieces.bytes = end;
        }
        Ok(())
    }
}
