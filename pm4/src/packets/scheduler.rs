//! The packets of a driver's own rings, the kernel interface queue (KIQ) and the HSA interface
//! queue (HIQ). A process's queue may not use them. The constructors give the forms that Linux's
//! `gfx11_kiq_*` functions write.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{DecodeError, Describe, Dword, EncodeError, Field, Fields, Value};
use kfd_abi::{GpuAddr, Target};

use super::{Operand, join, split};
use crate::header::header_of;
use crate::layout::{
    Header, invalidate_tlbs, map_queues, query_status, run_list, set_resources, unmap_queues,
};
use crate::raw::Raw;

const DWORD: Operand = Operand::Memory(4);

/// Linux sends all of these with the header's `shader` bit clear.
fn driver_header<L>(opcode: u32) -> Result<Header, EncodeError> {
    Ok(header_of::<L>(opcode, &[])?.with_shader(false))
}

/// Lists a dword that names a process, if `pasid` is given, and otherwise a queue.
fn describe_subject(fields: &mut Fields<'_>, dword: impl Dword, pasid: Option<Field>) {
    match pasid {
        Some(pasid) => {
            fields.count("pasid", pasid.get(dword.into())).reserved(2, dword.into() & !pasid.mask())
        }
        None => fields.dword(dword),
    };
}

/// SET_RESOURCES: gives the scheduler the queue slots and address spaces that it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct SetResources {
    /// The address spaces, and the kind of queue that sends the packet.
    pub control: set_resources::Control,
    /// A bit for each queue slot.
    pub queue_mask: u64,
    /// A bit for each barrier of the global wave sync unit. On a KIQ, Linux puts the address of
    /// its cleaner shader here instead, in units of 256 bytes.
    pub gws_mask: u64,
    /// The ordered-append counters.
    pub oac: set_resources::Oac,
    /// The part of the global data share.
    pub gds: set_resources::Gds,
}

impl SetResources {
    /// Gives a KIQ these queue slots, and nothing else.
    pub const fn new(queue_mask: u64) -> Self {
        let (oac, gds) = (set_resources::Oac::new(), set_resources::Gds::new());
        Self { control: set_resources::Control::new(), queue_mask, gws_mask: 0, oac, gds }
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout @ set_resources::Layout { control, oac, gds, .. } = raw.exact()?;
        let queue_mask = join(layout.queue_mask_lo, layout.queue_mask_hi);
        let gws_mask = join(layout.gws_mask_lo, layout.gws_mask_hi);
        Ok(Self { control, queue_mask, gws_mask, oac, gds })
    }
}

impl ToLayout for SetResources {
    type Layout = set_resources::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (queue_mask_lo, queue_mask_hi) = split(self.queue_mask);
        let (gws_mask_lo, gws_mask_hi) = split(self.gws_mask);
        Ok(Self::Layout {
            header: driver_header::<Self::Layout>(set_resources::OPCODE)?,
            control: self.control,
            queue_mask_lo,
            queue_mask_hi,
            gws_mask_lo,
            gws_mask_hi,
            oac: self.oac,
            gds: self.gds,
        })
    }
}

impl Describe for SetResources {
    fn name(&self) -> &'static str {
        "SET_RESOURCES"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control).bits("queue_mask", self.queue_mask);
        fields.bits("gws_mask", self.gws_mask).dword(self.oac).dword(self.gds);
    }
}

/// MAP_QUEUES: loads a queue from its descriptor (MQD) into a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct MapQueues {
    /// The engine and the slot.
    pub control: map_queues::Control,
    /// The queue's doorbell, in dwords.
    pub doorbell: map_queues::Doorbell,
    /// The descriptor.
    pub mqd: GpuAddr,
    /// The queue's write pointer in memory.
    pub write_pointer: GpuAddr,
}

impl MapQueues {
    /// Maps a compute queue to the `slot` with that micro-engine (from 1), pipe and queue.
    pub fn new(
        slot: [u32; 3],
        doorbell: u32,
        mqd: GpuAddr,
        write_pointer: GpuAddr,
    ) -> Result<Self, EncodeError> {
        let [me, pipe, queue] = slot;
        let control = map_queues::Control::new().with_num_queues(1)?;
        let control = control.with_me(me)?.with_pipe(pipe)?.with_queue(queue)?;
        let doorbell = map_queues::Doorbell::new().with_doorbell_offset(doorbell)?;
        Ok(Self { control, doorbell, mqd, write_pointer })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout @ map_queues::Layout { control, doorbell, .. } = raw.exact()?;
        let mqd = GpuAddr::from_lo_hi(layout.mqd_lo, layout.mqd_hi);
        let write_pointer = GpuAddr::from_lo_hi(layout.wptr_lo, layout.wptr_hi);
        Ok(Self { control, doorbell, mqd, write_pointer })
    }
}

impl ToLayout for MapQueues {
    type Layout = map_queues::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let Self { control, doorbell, mqd, write_pointer } = *self;
        let (mqd_lo, mqd_hi) = DWORD.split("MAP_QUEUES' descriptor", mqd.get())?;
        let (wptr_lo, wptr_hi) = DWORD.split("MAP_QUEUES' write pointer", write_pointer.get())?;
        let header = driver_header::<Self::Layout>(map_queues::OPCODE)?;
        Ok(Self::Layout { header, control, doorbell, mqd_lo, mqd_hi, wptr_lo, wptr_hi })
    }
}

impl Describe for MapQueues {
    fn name(&self) -> &'static str {
        "MAP_QUEUES"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control).dword(self.doorbell);
        fields.address("mqd", self.mqd).address("write_pointer", self.write_pointer);
    }
}

/// UNMAP_QUEUES: preempts or resets queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct UnmapQueues {
    /// What is done, and to which queues.
    pub control: unmap_queues::Control,
    /// The first queue's doorbell; or a process, in [`unmap_queues::PASID`], if `queue_sel` says so.
    pub queue: unmap_queues::Queue,
    /// Further doorbells. Action 3, which preempts a queue and leaves it mapped, takes the two
    /// halves of an address and a value to write there.
    pub rest: [u32; 3],
}

impl UnmapQueues {
    /// Acts on the compute queue with this doorbell.
    pub fn new(action: unmap_queues::Action, doorbell: u32) -> Result<Self, EncodeError> {
        let control = unmap_queues::Control::new().with_action(action).with_num_queues(1)?;
        let queue = unmap_queues::Queue::new().with_doorbell_offset0(doorbell)?;
        Ok(Self { control, queue, rest: [0; 3] })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let unmap_queues::Layout { control, queue, second, third, fourth, .. } = raw.exact()?;
        Ok(Self { control, queue, rest: [second, third, fourth] })
    }
}

impl ToLayout for UnmapQueues {
    type Layout = unmap_queues::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let Self { control, queue, rest: [second, third, fourth] } = *self;
        let header = driver_header::<Self::Layout>(unmap_queues::OPCODE)?;
        Ok(Self::Layout { header, control, queue, second, third, fourth })
    }
}

impl Describe for UnmapQueues {
    fn name(&self) -> &'static str {
        "UNMAP_QUEUES"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let by_process =
            self.control.queue_sel() == unmap_queues::QueueSel::PERFORM_REQUEST_ON_PASID_QUEUES;
        let pasid = by_process.then_some(unmap_queues::PASID);
        describe_subject(fields.dword(self.control), self.queue, pasid);
        fields.add("rest", Value::Data(&self.rest));
    }
}

/// QUERY_STATUS: writes a value, or interrupts, once the scheduler has done what came before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct QueryStatus {
    /// What is asked, and how it is answered.
    pub control: query_status::Control,
    /// The queue; or a process, in [`query_status::PASID`], if `interrupt_sel` says so.
    pub queue: query_status::Queue,
    /// Where the value goes.
    pub address: GpuAddr,
    /// The value.
    pub data: u64,
}

impl QueryStatus {
    /// Writes `data` to `address`, on behalf of the compute queue with this doorbell.
    pub fn new(doorbell: u32, address: GpuAddr, data: u64) -> Result<Self, EncodeError> {
        let command = query_status::Command::FENCE_ONLY_AFTER_WRITE_ACK;
        let queue = query_status::Queue::new().with_doorbell_offset(doorbell)?;
        Ok(Self {
            control: query_status::Control::new().with_command(command),
            queue,
            address,
            data,
        })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout @ query_status::Layout { control, queue, .. } = raw.exact()?;
        let address = GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi);
        Ok(Self { control, queue, address, data: join(layout.data_lo, layout.data_hi) })
    }
}

impl ToLayout for QueryStatus {
    type Layout = query_status::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (Self { control, queue, .. }, (data_lo, data_hi)) = (*self, split(self.data));
        let (address_lo, address_hi) = DWORD.split("QUERY_STATUS' address", self.address.get())?;
        let header = driver_header::<Self::Layout>(query_status::OPCODE)?;
        Ok(Self::Layout { header, control, queue, address_lo, address_hi, data_lo, data_hi })
    }
}

impl Describe for QueryStatus {
    fn name(&self) -> &'static str {
        "QUERY_STATUS"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let by_process = self.control.interrupt_sel() == query_status::InterruptSel::PROCESS_STATUS;
        let pasid = by_process.then_some(query_status::PASID);
        describe_subject(fields.dword(self.control), self.queue, pasid);
        fields.address("address", self.address).bits("data", self.data);
    }
}

/// RUN_LIST: gives the scheduler a buffer of MAP_PROCESS and MAP_QUEUES packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct RunList {
    /// The buffer.
    pub address: GpuAddr,
    /// Its length, and how many of its processes run at once.
    pub control: run_list::Control,
}

impl RunList {
    /// Runs the `dwords` at `address`, with this many processes at once.
    pub fn new(address: GpuAddr, dwords: u32, processes: u32) -> Result<Self, EncodeError> {
        let control = run_list::Control::new().with_valid(true);
        Ok(Self { address, control: control.with_ib_size(dwords)?.with_process_cnt(processes)? })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let run_list::Layout { address_lo, address_hi, control, .. } = raw.exact()?;
        Ok(Self { address: GpuAddr::from_lo_hi(address_lo, address_hi), control })
    }
}

impl ToLayout for RunList {
    type Layout = run_list::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (address_lo, address_hi) = DWORD.split("RUN_LIST's address", self.address.get())?;
        let header = driver_header::<Self::Layout>(run_list::OPCODE)?;
        Ok(Self::Layout { header, address_lo, address_hi, control: self.control })
    }
}

impl Describe for RunList {
    fn name(&self) -> &'static str {
        "RUN_LIST"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.address("address", self.address).dword(self.control);
    }
}

/// INVALIDATE_TLBS: drops cached address translations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct InvalidateTlbs {
    /// Whose, in which hubs, and how thoroughly.
    pub control: invalidate_tlbs::Control,
}

impl InvalidateTlbs {
    /// Drops those of one process from the graphics hub, and with `all_hubs` the memory hub too.
    pub fn new(pasid: u32, flush_type: u32, all_hubs: bool) -> Result<Self, EncodeError> {
        use invalidate_tlbs::{Control, InvalidateSel, MmhubInvalidateSel as Hub};
        let hub = if all_hubs { Hub::USE_GFX_FLUSH_TYPE } else { Hub::DO_NOT_INVALIDATE_MMHUB };
        let control = Control::new().with_invalidate_sel(InvalidateSel::USE_PASID);
        let control = control.with_mmhub_invalidate_sel(hub).with_pasid(pasid)?;
        Ok(Self { control: control.with_gfx_flush_type(flush_type)? })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self { control: raw.exact::<invalidate_tlbs::Layout>()?.control })
    }
}

impl ToLayout for InvalidateTlbs {
    type Layout = invalidate_tlbs::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let header = driver_header::<Self::Layout>(invalidate_tlbs::OPCODE)?;
        Ok(Self::Layout { header, control: self.control })
    }
}

impl Describe for InvalidateTlbs {
    fn name(&self) -> &'static str {
        "INVALIDATE_TLBS"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control);
    }
}
