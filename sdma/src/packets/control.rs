//! Packets that move no data.

use kfd_abi::__private::{ToLayout, read_layout};
use kfd_abi::packet::{Describe, EncodeError, Fields, GcrControl};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{GpuAddr, Target};

use super::{SUB_OP_USER_GCR, with_opcode};
use crate::layout::gcr_req::{self, Payload1, Payload2, Payload3, Payload4};
use crate::layout::{Opcode, nop};

/// NOP: skips its body. With none, it is a zero dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Nop<'a> {
    /// Dwords that are not executed: none to 16,383.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::payload))]
    pub body: &'a [u32],
}

impl ToLayout for Nop<'_> {
    type Layout = nop::Layout;

    fn layout(&self, _: Target) -> Result<nop::Layout, EncodeError> {
        let count = nop::COUNT.put(0, self.body.len() as u64)?;
        Ok(nop::Layout { header: with_opcode(count, nop::OP, nop::SUB_OP) })
    }

    fn payload(&self) -> &[u32] {
        self.body
    }
}

impl Describe for Nop<'_> {
    fn name(&self) -> &'static str {
        "NOP"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.count("skipped_dwords", self.body.len() as u64);
    }
}

/// GCR_REQ: writes back and invalidates the GPU's caches. From SDMA 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct GcrRequest {
    /// Whether this is the form that AMD's runtime sends on user queues, or the kernel's own.
    pub user: bool,
    /// The actions.
    pub control: GcrControl,
    /// The start of the range, for actions that have one: a multiple of 128 below 2^48.
    pub base: GpuAddr,
    /// Its last line, likewise.
    pub limit: GpuAddr,
    /// The address space; 0 on a user queue.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = |u: &mut arbitrary::Unstructured| u.int_in_range(0..=16)))]
    pub vmid: u32,
}

impl GcrRequest {
    /// Acts on the whole of each cache, from a user queue.
    pub const fn new(control: GcrControl) -> Self {
        Self { user: true, control, base: GpuAddr::NULL, limit: GpuAddr::NULL, vmid: 0 }
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (gcr_req::Layout { header, payload1, payload2, payload3, payload4 }, _) =
            read_layout(dwords);
        let line = |lo: u32, hi| GpuAddr::from_lo_hi(lo << Payload1::BASE_VA_31_7.low_bit(), hi);
        let high_actions = payload3.gcr_control_18_16() << Payload2::GCR_CONTROL_15_0.width();
        Self {
            user: Opcode::from_bits(header).sub_op() == SUB_OP_USER_GCR,
            control: (high_actions | payload2.gcr_control_15_0()).into(),
            base: line(payload1.base_va_31_7(), payload2.base_va_47_32()),
            limit: line(payload3.limit_va_31_7(), payload4.limit_va_47_32()),
            vmid: payload4.vmid(),
        }
    }
}

impl ToLayout for GcrRequest {
    type Layout = gcr_req::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::supported(
            target.properties()?.sdma.version >= SdmaVersion::V5,
            target,
            "GCR_REQ",
        )?;
        let line = Payload1::BASE_VA_31_7;
        EncodeError::aligned("GCR_REQ's base", self.base.get(), line.alignment())?;
        EncodeError::aligned("GCR_REQ's limit", self.limit.get(), line.alignment())?;
        let (actions, low_actions) = (self.control.into_bits(), Payload2::GCR_CONTROL_15_0);
        let sub_op = if self.user { SUB_OP_USER_GCR } else { gcr_req::SUB_OP };
        Ok(Self::Layout {
            header: with_opcode(0, gcr_req::OP, sub_op),
            payload1: Payload1::new().with_base_va_31_7(line.get(self.base.lo()))?,
            payload2: Payload2::new()
                .with_base_va_47_32(self.base.hi())?
                .with_gcr_control_15_0(actions & low_actions.max())?,
            payload3: Payload3::new()
                .with_gcr_control_18_16(actions >> low_actions.width())?
                .with_limit_va_31_7(line.get(self.limit.lo()))?,
            payload4: Payload4::new().with_limit_va_47_32(self.limit.hi())?.with_vmid(self.vmid)?,
        })
    }
}

impl Describe for GcrRequest {
    fn name(&self) -> &'static str {
        "GCR_REQ"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.bits("user", self.user).dword(self.control).address("base", self.base);
        fields.address("limit", self.limit).count("vmid", self.vmid);
    }
}
