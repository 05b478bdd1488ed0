//! One of the driver's queues, and changing between two that share a timeline.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Release;

use kfd_abi::GpuAddr;
use kfd_hal::{QueueId, QueueKind};

use super::ring::Ring;
use super::{Channel, Unusual};
use crate::driver::event::Event;
use crate::driver::memory_kind::Memory;
use crate::driver::queue::{NewQueue, QueueMemory, QueueRequest};
use crate::engine::Encoder;
use crate::engine::aql::{AREA_SCALE, Aql};
use crate::engine::aql_frame::AqlFrame;
use crate::engine::frame::{Frame, Gates};
use crate::engine::pm4::Pm4;
use crate::engine::sdma::Sdma;
use crate::error::{Result, error};
use crate::submit::options::QueueOptions;
use crate::submit::uses::User;

pub(super) struct Port {
    pub(super) ring: Ring,
    pub(super) frame: Frame,
    pub(super) aql_frame: AqlFrame,
    pub(super) encoder: Encoder,
    pub(super) memory: QueueMemory,
}

/// What a later port must share with the first.
pub(super) struct Settings {
    pub(super) request: QueueRequest,
    cu_mask: Option<Vec<u32>>,
}

impl Settings {
    pub(super) fn new(gpu: usize, kind: QueueKind, options: &QueueOptions) -> Self {
        let QueueOptions { ring_bytes, priority, xcc, cooperative, .. } = *options;
        let xcc = xcc.unwrap_or(0) as u8;
        let request = QueueRequest { gpu, kind, ring_bytes, priority, xcc, cooperative };
        Self { request, cu_mask: None }
    }
}

impl Port {
    pub(super) fn new(user: &User, request: QueueRequest, cu_mask: Option<&[u32]>) -> Result<Self> {
        let (gpu, waiter) = (&user.gpu, user.gpu.waiter());
        let allocate = &|bytes, memory| gpu.object(bytes, memory);
        let NewQueue { mut memory, mut registration, doorbell } =
            request.create(&waiter.connection, &waiter.driver, allocate, Aql::prepare)?;
        let masked = cu_mask.map_or(Ok(()), |it| registration.set_cu_mask(&waiter.connection, it));
        let encoded = masked.and_then(|()| encode(user, request.kind, &mut memory));
        let (frame, encoder) = encoded.inspect_err(|_| {
            if !registration.destroy(&waiter.connection) {
                memory.keep_for_good();
            }
        })?;
        waiter.faults.add_queue(&user.timeline, registration);
        // SAFETY: the port keeps `memory`, doorbells are never unmapped, and the channel's `&mut`
        // makes it the only writer.
        let ring = unsafe { Ring::new(&memory, doorbell, encoder.pointer_bytes()) };
        Ok(Self { ring, frame, aql_frame: AqlFrame::NONE, encoder, memory })
    }

    /// Makes the frame's fence write to `word`.
    pub(super) fn aim_frame(&mut self, word: GpuAddr, event: &Event) -> Result<()> {
        match &self.encoder {
            Encoder::Pm4(pm4) => {
                self.frame = Frame::new(pm4, word, self.memory.barrier_word(), self.frame.gates())?
            }
            Encoder::Aql(aql) => self.aql_frame = AqlFrame::new(aql, word, event)?,
            Encoder::Sdma(_) => {}
        }
        Ok(())
    }
}

/// The frame has yet to be [aimed](Port::aim_frame).
fn encode(user: &User, kind: QueueKind, memory: &mut QueueMemory) -> Result<(Frame, Encoder)> {
    let (gpu, node, ring_bytes) = (&user.gpu, user.gpu.node(), memory.ring.bytes());
    if !kind.is_compute() {
        return Ok((Frame::NONE, Encoder::Sdma(Sdma::new(node.target(), memory.pattern_word()))));
    }
    let pm4 = Pm4::new(node.target(), memory, &user.timeline.counter.event)?;
    if kind == QueueKind::ComputeAql {
        let areas = memory.keep(gpu.object(AREA_SCALE * ring_bytes, Memory::COMMANDS)?);
        // SAFETY: `memory` keeps the areas with the ring.
        let aql = unsafe { Aql::new(pm4, node.xccs(), memory.ring.start(), areas) };
        return Ok((Frame::NONE, Encoder::Aql(aql)));
    }
    let bytes = Gates::bytes_for(ring_bytes);
    // SAFETY: the driver zeroes new memory, and `memory` keeps it until the queue is gone.
    let gates = unsafe { Gates::new(memory.keep(gpu.object(bytes, Memory::MAILBOX)?), bytes) };
    Ok((Frame::with_gates(gates), Encoder::Pm4(pm4)))
}

impl Channel {
    pub(crate) fn has_aql(&self) -> bool {
        self.settings.request.kind == QueueKind::ComputeAql
    }

    /// Sends the next submissions through AQL, which the channel must have, or through PM4.
    pub(crate) fn use_aql(&mut self, aql: bool) -> Result<()> {
        if aql == matches!(self.encoder(), Encoder::Aql(_)) {
            return Ok(());
        }
        self.check()?;
        if self.spare.is_none() {
            // A process has one cooperative queue, and that is the first port.
            let request = QueueRequest {
                kind: QueueKind::Compute,
                cooperative: false,
                ..self.settings.request
            };
            let port = Port::new(&self.user, request, self.settings.cu_mask.as_deref())?;
            self.spare = Some(Box::new(port));
        }
        // The other port waits for this fence, and so for all that this one has waited for.
        self.submit_fence()?;
        self.spare.iter_mut().for_each(|spare| core::mem::swap(&mut self.port, spare));
        self.unusual.set(Unusual::ENGINE, aql);
        self.timeline().needs_refresh.store(true, Release);
        self.ready()
    }

    pub(crate) fn id(&self) -> Result<QueueId> {
        let mut id = QueueId(0);
        let faults = &self.waiter().faults;
        faults.with_queue(self.timeline(), &mut |_, queues| queues[0].id().map(|it| id = it))?;
        Ok(id)
    }

    pub(crate) fn set_priority(&mut self, priority: u8) -> Result<()> {
        self.waiter().faults.with_queue(self.timeline(), &mut |connection, queues| {
            queues.iter_mut().try_for_each(|queue| queue.set_priority(connection, priority))
        })?;
        self.settings.request.priority = priority;
        Ok(())
    }

    /// Returns the compute units that the queue then has on each XCC, and whether AQL can still be
    /// used: it deals workgroups to every XCC, even one that has no unit.
    pub(crate) fn set_cu_mask(&mut self, mask: &[u32]) -> Result<(u32, bool)> {
        let node = self.user.gpu.node();
        let (units, xccs) = (node.compute_units(), node.xccs());
        let is_set = |unit: u32| {
            mask.get(unit as usize / 32).is_some_and(|word| word >> (unit % 32) & 1 != 0)
        };
        let paired = node.target_properties().wave32;
        if let Some(unit) = (0..units).find(|&unit| paired && is_set(unit) != is_set(unit ^ 1)) {
            return Err(error!(
                Invalid,
                "compute units {unit} and {} work as a pair; set both bits or neither",
                unit ^ 1
            ));
        }
        let on = |xcc| (xcc..units).step_by(xccs as usize).filter(|&it| is_set(it)).count() as u32;
        let (own, least) = (on(self.settings.request.xcc.into()), (0..xccs).map(on).min());
        if own == 0 {
            return Err(error!(
                Invalid,
                "the mask leaves this queue none of the GPU's {units} compute units"
            ));
        }
        let on_each = least.filter(|&least| least != 0 && self.has_aql());
        // The driver gives the bits of a short mask's missing words to nobody, and ignores spare ones.
        let mut words = vec![0; units.div_ceil(32) as usize];
        (0..units)
            .filter(|&unit| is_set(unit))
            .for_each(|unit| words[unit as usize / 32] |= 1 << (unit % 32));
        if on_each.is_none() {
            self.use_aql(false)?;
        }
        self.waiter().faults.with_queue(self.timeline(), &mut |connection, queues| {
            let mut in_use =
                queues.iter().filter(|it| on_each.is_some() || it.kind == QueueKind::Compute);
            in_use.try_for_each(|queue| queue.set_cu_mask(connection, &words))
        })?;
        self.settings.cu_mask = Some(words);
        Ok((on_each.unwrap_or(own), on_each.is_some()))
    }
}
