//! Packets that act on caches and on the end of the pipeline.

use core::mem::offset_of;

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{DecodeError, Describe, EncodeError, Fields, GcrControl};
use kfd_abi::{GpuAddr, Target};

use super::{Operand, join, split};
use crate::header::{header, header_of};
use crate::layout::acquire_mem::{self, CoherControl};
use crate::layout::release_mem::{self, DataSel, EventGfx9, EventGfx10, EventIndex, IntSel};
use crate::layout::{CachePolicy, EventType, event_write};
use crate::raw::Raw;

// No table names these. They are from the comments in Linux's `amdgpu/nvd.h` and `soc15d.h`, and
// from `gfx_v11_0_emit_mem_sync`.
const GLI_INV_ALL: u32 = 1;
const SEQ_FORWARD: u32 = 1;
const ACQUIRE_POLL_INTERVAL: u16 = 10;
const RANGE_UNIT: u32 = 256;

bitflags::bitflags! {
    /// What to do to a GPU's caches, whatever its generation calls them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Caches: u8 {
        /// Invalidates the scalar cache. A release cannot.
        const SCALAR = 1;
        /// Invalidates the vector caches above the L2.
        const VECTOR = 1 << 1;
        /// Invalidates the instruction cache. A release cannot.
        const INSTRUCTION = 1 << 2;
        /// Invalidates the L2.
        const L2_INVALIDATE = 1 << 3;
        /// Writes the L2's dirty lines to memory.
        const L2_WRITE_BACK = 1 << 4;
        /// Writes back and invalidates compression metadata, where the packet can.
        const METADATA = 1 << 5;
    }
}

/// ACQUIRE_MEM: invalidates and writes back caches before later packets run. It does not wait for
/// kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct AcquireMem {
    /// The actions on GFX9; later GPUs ignore it.
    pub coher: CoherControl,
    /// The actions from GFX10. GFX9's packet ends before this dword.
    pub gcr: Option<GcrControl>,
    /// The start of the range, a multiple of 256.
    pub base: GpuAddr,
    /// Its length, a multiple of 256.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::aligned_number))]
    pub bytes: u64,
    /// How often the command processor asks whether the caches are done.
    pub poll_interval: u16,
}

impl AcquireMem {
    /// The longest range, which stands for all memory.
    pub const ALL_BYTES: u64 = join(u32::MAX, acquire_mem::COHER_SIZE_HI.max()) * RANGE_UNIT as u64;

    /// Acts on the whole of each of `caches`.
    pub fn new(target: Target, caches: Caches) -> Result<Self, EncodeError> {
        let pm4 = target.properties()?.pm4;
        let has = |cache| caches.contains(cache);
        let (mut coher, mut gcr) = (CoherControl::new(), None);
        if pm4.gcr {
            let metadata = has(Caches::METADATA) && pm4.metadata_cache;
            let actions = GcrControl::new()
                .with_gli_inv(if has(Caches::INSTRUCTION) { GLI_INV_ALL } else { 0 })?
                .with_glk_inv(has(Caches::SCALAR))
                .with_glv_inv(has(Caches::VECTOR))
                .with_gl1_inv(has(Caches::VECTOR))
                .with_gl2_inv(has(Caches::L2_INVALIDATE))
                .with_gl2_wb(has(Caches::L2_WRITE_BACK))
                .with_glm_wb(metadata)
                .with_glm_inv(metadata);
            gcr = Some(actions);
        } else {
            coher = coher
                .with_sh_icache_action_ena(has(Caches::INSTRUCTION))
                .with_sh_kcache_action_ena(has(Caches::SCALAR))
                .with_tcl1_action_ena(has(Caches::VECTOR))
                .with_tc_action_ena(has(Caches::L2_INVALIDATE))
                .with_tc_wb_action_ena(has(Caches::L2_WRITE_BACK));
        }
        let (base, bytes) = (GpuAddr::NULL, Self::ALL_BYTES);
        Ok(Self { coher, gcr, base, bytes, poll_interval: ACQUIRE_POLL_INTERVAL })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let has_gcr = raw.target.properties()?.pm4.gcr;
        let layout: acquire_mem::Layout = raw.omitting(usize::from(!has_gcr))?;
        // Linux and tinygrad both set bits above these fields, to mean "everything".
        let size = join(layout.size_lo, acquire_mem::COHER_SIZE_HI.get(layout.size_hi));
        let base = join(layout.base_lo, acquire_mem::COHER_BASE_HI.get(layout.base_hi));
        Ok(Self {
            coher: layout.coher_cntl.into(),
            gcr: has_gcr.then(|| layout.gcr_cntl.into()),
            base: GpuAddr::new(base * u64::from(RANGE_UNIT)),
            bytes: size * u64::from(RANGE_UNIT),
            poll_interval: acquire_mem::POLL_INTERVAL.get(layout.poll_interval) as u16,
        })
    }

    pub(crate) fn describe_rest(dwords: &[u32], fields: &mut Fields<'_>) {
        use acquire_mem::{COHER_BASE_HI, COHER_SIZE_HI, Layout, POLL_INTERVAL};
        fields.beyond(dwords, offset_of!(Layout, size_hi), COHER_SIZE_HI);
        fields.beyond(dwords, offset_of!(Layout, base_hi), COHER_BASE_HI);
        fields.beyond(dwords, offset_of!(Layout, poll_interval), POLL_INTERVAL);
    }
}

impl ToLayout for AcquireMem {
    type Layout = acquire_mem::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let form = if self.gcr.is_some() {
            "ACQUIRE_MEM with GCR_CNTL"
        } else {
            "ACQUIRE_MEM without GCR_CNTL"
        };
        EncodeError::supported(self.gcr.is_some() == target.properties()?.pm4.gcr, target, form)?;
        let units = |what, value| {
            EncodeError::aligned(what, value, RANGE_UNIT)
                .map(|_| split(value / u64::from(RANGE_UNIT)))
        };
        let (size_lo, size_hi) = units("ACQUIRE_MEM's length", self.bytes)?;
        let (base_lo, base_hi) = units("ACQUIRE_MEM's base", self.base.get())?;
        Ok(Self::Layout {
            header: header(acquire_mem::OPCODE, crate::Encode::dwords(self))?,
            coher_cntl: self.coher.into(),
            size_lo,
            size_hi: acquire_mem::COHER_SIZE_HI.put(0, size_hi.into())?,
            base_lo,
            base_hi: acquire_mem::COHER_BASE_HI.put(0, base_hi.into())?,
            poll_interval: self.poll_interval.into(),
            gcr_cntl: self.gcr.map_or(0, u32::from),
        })
    }

    fn omitted_dwords(&self) -> usize {
        usize::from(self.gcr.is_none())
    }
}

impl Describe for AcquireMem {
    fn name(&self) -> &'static str {
        "ACQUIRE_MEM"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.coher).address("base", self.base).bits("bytes", self.bytes);
        fields.count("poll_interval", self.poll_interval).dword(self.gcr.unwrap_or_default());
    }
}

/// What a [`ReleaseMem`] waits for, and what it then does to the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub enum ReleaseEvent {
    /// On GFX9.
    Gfx9(EventGfx9),
    /// From GFX10.
    Gfx10(EventGfx10),
}

impl ReleaseEvent {
    /// Waits for all earlier kernels, and acts on `caches`. From GFX10 the value that follows goes
    /// past the L2. GFX9 defines no such policy, so there a value in cached memory lingers in the L2
    /// until the next write-back.
    pub fn new(target: Target, caches: Caches) -> Result<Self, EncodeError> {
        let pm4 = target.properties()?.pm4;
        let possible = !caches.intersects(Caches::SCALAR | Caches::INSTRUCTION);
        EncodeError::supported(possible, target, "release of the scalar or instruction cache")?;
        let has = |cache| caches.contains(cache);
        let metadata = has(Caches::METADATA) && pm4.metadata_cache;
        Ok(if pm4.gcr {
            Self::Gfx10(
                EventGfx10::new()
                    .with_event_type(EventType::CACHE_FLUSH_AND_INV_TS_EVENT)
                    .with_event_index(EventIndex::END_OF_PIPE)
                    .with_cache_policy(CachePolicy::BYPASS)
                    .with_glv_inv(has(Caches::VECTOR))
                    .with_gl1_inv(has(Caches::VECTOR))
                    .with_gl2_inv(has(Caches::L2_INVALIDATE))
                    .with_gl2_wb(has(Caches::L2_WRITE_BACK))
                    .with_glm_wb(metadata)
                    .with_glm_inv(metadata)
                    .with_seq(SEQ_FORWARD)?,
            )
        } else {
            Self::Gfx9(
                EventGfx9::new()
                    .with_event_type(EventType::CACHE_FLUSH_AND_INV_TS_EVENT)
                    .with_event_index(EventIndex::END_OF_PIPE)
                    .with_tcl1_action_en(has(Caches::VECTOR))
                    .with_tc_action_en(has(Caches::L2_INVALIDATE))
                    .with_tc_wb_action_en(has(Caches::L2_WRITE_BACK))
                    .with_tc_md_action_en(metadata),
            )
        })
    }

    /// Makes the results of all earlier kernels visible to the host and other devices, as the
    /// kernel driver's own fences do.
    pub fn write_back(target: Target) -> Result<Self, EncodeError> {
        let mut caches = Caches::L2_WRITE_BACK | Caches::METADATA;
        if !target.properties()?.pm4.gcr {
            // Alone, GFX9's write-back bit covers only some kinds of memory.
            caches |= Caches::VECTOR | Caches::L2_INVALIDATE;
        }
        Self::new(target, caches)
    }

    /// The same, but later kernels still find those results in the L2, where the GPU allows.
    pub fn write_back_only(target: Target) -> Result<Self, EncodeError> {
        match Self::new(target, Caches::L2_WRITE_BACK)? {
            Self::Gfx9(event) if target.properties()?.pm4.write_back_only => {
                Ok(Self::Gfx9(event.with_tc_nc_action_en(true)))
            }
            _ => Self::write_back(target),
        }
    }
}

/// RELEASE_MEM: once earlier kernels have ended, acts on caches, writes a value and may interrupt.
/// Later packets do not wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct ReleaseMem {
    /// What it waits for, and the cache actions.
    pub event: ReleaseEvent,
    /// What is written, and whether the host is interrupted.
    pub control: release_mem::Control,
    /// Where, aligned to the size of the value.
    pub address: GpuAddr,
    /// The value.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub data: u64,
    /// Tells the driver which event an interrupt is for.
    pub context: u32,
}

impl ReleaseMem {
    /// Writes what `data_sel` selects to `address`, once the cache actions are confirmed.
    pub fn new(event: ReleaseEvent, data_sel: DataSel, address: GpuAddr, data: u64) -> Self {
        let writes = data_sel != DataSel::NONE;
        let int_sel = if writes { IntSel::SEND_DATA_AND_WRITE_CONFIRM } else { IntSel::NONE };
        let control = release_mem::Control::new().with_data_sel(data_sel).with_int_sel(int_sel);
        Self { event, control, address, data, context: 0 }
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout: release_mem::Layout = raw.exact()?;
        Ok(Self {
            event: if raw.target.properties()?.pm4.gcr {
                ReleaseEvent::Gfx10(layout.event.into())
            } else {
                ReleaseEvent::Gfx9(layout.event.into())
            },
            control: layout.control,
            address: GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi),
            data: join(layout.data_lo, layout.data_hi),
            context: layout.int_ctxid,
        })
    }
}

impl ToLayout for ReleaseMem {
    type Layout = release_mem::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let (event, gcr, form) = match self.event {
            ReleaseEvent::Gfx9(event) => {
                (event.into(), false, "RELEASE_MEM with GFX9's cache bits")
            }
            ReleaseEvent::Gfx10(event) => {
                (event.into(), true, "RELEASE_MEM with GFX10's cache bits")
            }
        };
        EncodeError::supported(gcr == target.properties()?.pm4.gcr, target, form)?;
        let alignment = match self.control.data_sel() {
            DataSel::NONE => 1,
            DataSel::SEND_32_BIT_LOW | DataSel::ATOMIC_ADD32BIT_LOW => {
                EncodeError::dword("RELEASE_MEM's data", self.data)?;
                release_mem::ADDRESS_LO_32B.alignment()
            }
            DataSel::STORE_GDS_DATA_TO_MEMORY => release_mem::ADDRESS_LO_32B.alignment(),
            _ => release_mem::ADDRESS_LO_64B.alignment(),
        };
        let (address_lo, address_hi) =
            Operand::Memory(alignment).split("RELEASE_MEM's address", self.address.get())?;
        let (data_lo, data_hi) = split(self.data);
        Ok(Self::Layout {
            header: header_of::<Self::Layout>(release_mem::OPCODE, &[])?,
            event,
            control: self.control,
            address_lo,
            address_hi,
            data_lo,
            data_hi,
            int_ctxid: self.context,
        })
    }
}

impl Describe for ReleaseMem {
    fn name(&self) -> &'static str {
        "RELEASE_MEM"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        match self.event {
            ReleaseEvent::Gfx9(event) => fields.dword(event),
            ReleaseEvent::Gfx10(event) => fields.dword(event),
        };
        fields.dword(self.control).address("address", self.address).bits("data", self.data);
        fields.bits("int_ctxid", self.context);
    }
}

/// EVENT_WRITE: sends an event down the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct EventWrite {
    /// The event.
    pub control: event_write::Control,
    /// Where a sampling event puts its results. Without it the packet has two dwords.
    pub address: Option<GpuAddr>,
}

impl EventWrite {
    const ADDRESS_DWORDS: usize = 2;

    /// Waits for earlier kernels. AMD's tests avoid it because it upsets preemption: prefer
    /// [`Barrier`](crate::sequence::Barrier).
    pub const CS_PARTIAL_FLUSH: Self = Self {
        control: event_write::Control::new()
            .with_event_type(EventType::CS_PARTIAL_FLUSH)
            .with_event_index(event_write::EventIndex::CS_PARTIAL_FLUSH),
        address: None,
    };

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let short = raw.dwords.len() + Self::ADDRESS_DWORDS == size_of::<event_write::Layout>() / 4;
        let layout: event_write::Layout =
            raw.omitting(if short { Self::ADDRESS_DWORDS } else { 0 })?;
        let address = (!short).then(|| GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi));
        Ok(Self { control: layout.control, address })
    }
}

impl ToLayout for EventWrite {
    type Layout = event_write::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (address_lo, address_hi) = Operand::Memory(event_write::ADDRESS_LO.alignment())
            .split("EVENT_WRITE's address", self.address.unwrap_or_default().get())?;
        let header = header(event_write::OPCODE, crate::Encode::dwords(self))?;
        Ok(Self::Layout { header, control: self.control, address_lo, address_hi })
    }

    fn omitted_dwords(&self) -> usize {
        if self.address.is_none() { Self::ADDRESS_DWORDS } else { 0 }
    }
}

impl Describe for EventWrite {
    fn name(&self) -> &'static str {
        "EVENT_WRITE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control);
        if let Some(address) = self.address {
            fields.address("address", address);
        }
    }
}
