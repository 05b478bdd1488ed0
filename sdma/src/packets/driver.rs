//! The packets of a driver's own rings. The constructors give the forms that Linux's `sdma_v*.c`
//! write.

use kfd_abi::__private::{ToLayout, read_layout};
use kfd_abi::packet::{Describe, EncodeError, Fields, Value};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{GpuAddr, Target};

use super::{IB_ALIGNMENT, with_opcode, without_opcode};
use crate::layout::{cond_exe, indirect, srbm_write, vm_invalidation, write_incr};

/// INDIRECT: executes the packets in another buffer. It must end at a multiple of 8 dwords in the
/// ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Indirect {
    /// The address space in which the buffer lies and runs.
    pub flags: indirect::Header,
    /// The buffer: a multiple of 32.
    pub address: GpuAddr,
    /// Its length.
    pub size: indirect::Size,
    /// Where the engine saves its state if it is preempted, or null.
    pub save_area: GpuAddr,
}

impl Indirect {
    /// Executes `dwords` at `address` in the address space `vmid`.
    pub fn new(vmid: u32, address: GpuAddr, dwords: u32) -> Result<Self, EncodeError> {
        let flags = indirect::Header::new().with_vmid(vmid)?;
        let size = indirect::Size::new().with_ib_size(dwords)?;
        Ok(Self { flags, address, size, save_area: GpuAddr::NULL })
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (layout @ indirect::Layout { header, size, .. }, _) = read_layout(dwords);
        let address = GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi);
        let save_area = GpuAddr::from_lo_hi(layout.csa_lo, layout.csa_hi);
        Self { flags: without_opcode(header), address, size, save_area }
    }
}

impl ToLayout for Indirect {
    type Layout = indirect::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::aligned("INDIRECT's address", self.address.get(), IB_ALIGNMENT)?;
        Ok(Self::Layout {
            header: with_opcode(self.flags, indirect::OP, indirect::SUB_OP),
            address_lo: self.address.lo(),
            address_hi: self.address.hi(),
            size: self.size,
            csa_lo: self.save_area.lo(),
            csa_hi: self.save_area.hi(),
        })
    }
}

impl Describe for Indirect {
    fn name(&self) -> &'static str {
        "INDIRECT"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("address", self.address).dword(self.size);
        fields.address("save_area", self.save_area);
    }
}

/// COND_EXE: skips the next dwords unless a dword in memory equals `reference`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct CondExe {
    /// How the dword is read.
    pub flags: cond_exe::Header,
    /// The dword that decides.
    pub address: GpuAddr,
    /// What it is compared with.
    pub reference: u32,
    /// How many dwords depend on it.
    pub count: cond_exe::Count,
}

impl CondExe {
    /// Executes the next `dwords` only if the dword at `address` equals `reference`.
    pub fn new(address: GpuAddr, reference: u32, dwords: u32) -> Result<Self, EncodeError> {
        let count = cond_exe::Count::new().with_exec_count(dwords)?;
        Ok(Self { flags: cond_exe::Header::new(), address, reference, count })
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (layout @ cond_exe::Layout { header, reference, count, .. }, _) = read_layout(dwords);
        let address = GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi);
        Self { flags: without_opcode(header), address, reference, count }
    }
}

impl ToLayout for CondExe {
    type Layout = cond_exe::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let Self { flags, address, reference, count } = *self;
        EncodeError::aligned("COND_EXE's address", address.get(), 4)?;
        let header = with_opcode(flags, cond_exe::OP, cond_exe::SUB_OP);
        let (address_lo, address_hi) = (address.lo(), address.hi());
        Ok(Self::Layout { header, address_lo, address_hi, reference, count })
    }
}

impl Describe for CondExe {
    fn name(&self) -> &'static str {
        "COND_EXE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("address", self.address);
        fields.bits("reference", self.reference).dword(self.count);
    }
}

/// SRBM_WRITE: writes a register. SDMA 7 calls it a register write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct SrbmWrite {
    /// Which of its bytes are written. Not on SDMA 7.
    pub flags: srbm_write::Header,
    /// The register's address: in dwords, and from SDMA 7 in bytes.
    pub address: u32,
    /// The value.
    pub data: u32,
}

impl SrbmWrite {
    /// Writes the whole register at the dword address `register`.
    pub fn new(target: Target, register: u32, data: u32) -> Result<Self, EncodeError> {
        let flags = srbm_write::Header::new();
        Ok(if Self::counts_bytes(target) {
            let address = EncodeError::dword("SRBM_WRITE's address", 4 * u64::from(register))?;
            Self { flags, address, data }
        } else {
            let flags = flags.with_byte_en(srbm_write::Header::BYTE_EN.max())?;
            Self { flags, address: srbm_write::ADDR.put(0, register.into())?, data }
        })
    }

    /// As in Linux's `sdma_v7_0_ring_emit_wreg`.
    fn counts_bytes(target: Target) -> bool {
        target.properties().is_ok_and(|gpu| gpu.sdma.version >= SdmaVersion::V7)
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (srbm_write::Layout { header, address, data }, _) = read_layout(dwords);
        Self { flags: without_opcode(header), address, data }
    }
}

impl ToLayout for SrbmWrite {
    type Layout = srbm_write::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let header = with_opcode(self.flags, srbm_write::OP, srbm_write::SUB_OP);
        Ok(Self::Layout { header, address: self.address, data: self.data })
    }
}

impl Describe for SrbmWrite {
    fn name(&self) -> &'static str {
        "SRBM_WRITE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        use srbm_write::{ADDR, APERTUREID};
        fields.dword(self.flags);
        let (register, reserved) = if Self::counts_bytes(fields.target()) {
            (self.address / 4, self.address % 4)
        } else {
            if let aperture @ 1.. = APERTUREID.get(self.address) {
                fields.bits(APERTUREID.name(), aperture);
            }
            (ADDR.get(self.address), self.address & !(ADDR.mask() | APERTUREID.mask()))
        };
        fields.add("register", Value::Registers(register, &[self.data])).reserved(1, reserved);
    }
}

/// PTEPDE, which AMD's headers call WRITE_INCR: writes a run of page-table entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct PtePde {
    /// How they are cached.
    pub flags: write_incr::Header,
    /// The first entry written: a multiple of 8.
    pub dst: GpuAddr,
    /// The bits that every entry gets.
    pub mask: u64,
    /// The address in the first entry.
    pub first: u64,
    /// What each later entry adds to it.
    pub increment: u64,
    /// How many there are: from 1 to 2^19.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub entries: u32,
}

impl PtePde {
    /// Writes `entries` entries at `dst`, of which number i is `first + i * increment | mask`.
    pub const fn new(dst: GpuAddr, entries: u32, first: u64, increment: u64, mask: u64) -> Self {
        Self { flags: write_incr::Header::new(), dst, mask, first, increment, entries }
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (layout, _) = read_layout::<write_incr::Layout>(dwords);
        let join = |lo, hi| u64::from(hi) << 32 | u64::from(lo);
        Self {
            flags: without_opcode(layout.header),
            dst: GpuAddr::from_lo_hi(layout.dst_lo, layout.dst_hi),
            mask: join(layout.mask_lo, layout.mask_hi),
            first: join(layout.first_lo, layout.first_hi),
            increment: join(layout.increment_lo, layout.increment_hi),
            entries: write_incr::COUNT.get(layout.count) + 1,
        }
    }
}

impl ToLayout for PtePde {
    type Layout = write_incr::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::aligned("PTEPDE's address", self.dst.get(), 8)?;
        let (entries, max) = (self.entries.into(), write_incr::COUNT.max() + 1);
        Ok(Self::Layout {
            header: with_opcode(self.flags, write_incr::OP, write_incr::SUB_OP),
            dst_lo: self.dst.lo(),
            dst_hi: self.dst.hi(),
            mask_lo: self.mask as u32,
            mask_hi: (self.mask >> 32) as u32,
            first_lo: self.first as u32,
            first_hi: (self.first >> 32) as u32,
            increment_lo: self.increment as u32,
            increment_hi: (self.increment >> 32) as u32,
            count: EncodeError::within("PTEPDE's number of entries", entries, 1, max)? - 1,
        })
    }
}

impl Describe for PtePde {
    fn name(&self) -> &'static str {
        "PTEPDE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("dst", self.dst).bits("mask", self.mask);
        fields.bits("first", self.first).bits("increment", self.increment);
        fields.count("entries", self.entries);
    }
}

/// VM_INVALIDATION: drops cached address translations, and waits for that. From SDMA 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct VmInvalidation {
    /// The invalidation engine of each hub. The largest number stands for none.
    pub flags: vm_invalidation::Header,
    /// The value for that engine's request register.
    pub request: u32,
    /// The low bits of its address range.
    pub range_lo: u32,
    /// The high bits, and the acknowledgements to wait for.
    pub range_hi: vm_invalidation::RangeHi,
}

impl VmInvalidation {
    /// Has `engine` of the graphics hub carry out `request` for all addresses of `vmid`.
    pub fn new(engine: u32, vmid: u32, request: u32) -> Result<Self, EncodeError> {
        use vm_invalidation::{Header, RangeHi};
        let flags = Header::new().with_gfx_eng_id(engine)?;
        let last_vmid = RangeHi::INVALIDATEACK.width() - 1;
        let acknowledgement = 1 << EncodeError::within("a VMID", vmid.into(), 0, last_vmid)?;
        let range_hi = RangeHi::new().with_invalidateack(acknowledgement)?;
        Ok(Self {
            flags: flags.with_mm_eng_id(Header::MM_ENG_ID.max())?,
            request,
            range_lo: u32::MAX,
            range_hi: range_hi.with_addressrangehi(RangeHi::ADDRESSRANGEHI.max())?,
        })
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (vm_invalidation::Layout { header, request, range_lo, range_hi }, _) =
            read_layout(dwords);
        Self { flags: without_opcode(header), request, range_lo, range_hi }
    }
}

impl ToLayout for VmInvalidation {
    type Layout = vm_invalidation::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let is_there = target.properties()?.sdma.version >= SdmaVersion::V5;
        EncodeError::supported(is_there, target, "VM_INVALIDATION")?;
        let Self { flags, request, range_lo, range_hi } = *self;
        let header = with_opcode(flags, vm_invalidation::OP, vm_invalidation::SUB_OP);
        Ok(Self::Layout { header, request, range_lo, range_hi })
    }
}

impl Describe for VmInvalidation {
    fn name(&self) -> &'static str {
        "VM_INVALIDATION"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).bits("request", self.request);
        fields.bits("range_lo", self.range_lo).dword(self.range_hi);
    }
}
