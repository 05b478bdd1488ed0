//! Any PM4 packet, and decoding.

use kfd_abi::__private::read_layout;
use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, Dword, Fields, Value};

use crate::layout::{self, Header};
use crate::packets::*;
use crate::raw::{Raw, is_conditional_branch};

kfd_abi::any_packet! {
    /// Any PM4 packet.
    ///
    /// ```
    /// # use kfd_abi::Target;
    /// # use kfd_pm4::{Decode, Packet};
    /// let decoded = Packet::decode(Target::GFX1100, &[0xc003_1502, 8, 1, 1, 1]).unwrap();
    /// assert!(matches!(decoded.packet, Packet::DispatchDirect(p) if p.dims == [8, 1, 1]));
    /// ```
    #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
    pub enum Packet<'a> {
        Nop(Nop<'a>),
        SetShReg(SetShReg<'a>),
        SetUconfigReg(SetUconfigReg<'a>),
        DispatchDirect(DispatchDirect),
        AcquireMem(AcquireMem),
        ReleaseMem(ReleaseMem),
        EventWrite(EventWrite),
        WriteData(WriteData<'a>),
        CopyData(CopyData),
        DmaData(DmaData),
        WaitRegMem(WaitRegMem),
        AtomicMem(AtomicMem),
        CondExec(CondExec),
        PredExec(PredExec),
        CondWrite(CondWrite),
        IndirectBuffer(IndirectBuffer),
        SetResources(SetResources),
        MapQueues(MapQueues),
        UnmapQueues(UnmapQueues),
        QueryStatus(QueryStatus),
        RunList(RunList),
        InvalidateTlbs(InvalidateTlbs),
        Other(Other<'a>),
    }
}

impl<'a> Decode<'a> for Packet<'a> {
    #[inline]
    fn length(_: Target, stream: &[u32]) -> Result<usize, DecodeError> {
        let header = stream.first().ok_or(DecodeError::Truncated { needed: 1, available: 0 })?;
        crate::header::length(*header)
    }

    fn parse(target: Target, dwords: &'a [u32]) -> Result<Self, DecodeError> {
        let (header, body) = read_layout::<Header>(dwords);
        let raw = Raw { target, opcode: header.it_opcode(), dwords };
        Ok(match raw.opcode {
            layout::nop::OPCODE => Self::Nop(Nop { body }),
            layout::set_sh_reg::OPCODE => Self::SetShReg(SetShReg::parse(raw)?),
            layout::set_uconfig_reg::OPCODE => Self::SetUconfigReg(SetUconfigReg::parse(raw)?),
            layout::dispatch_direct::OPCODE => Self::DispatchDirect(DispatchDirect::parse(raw)?),
            layout::acquire_mem::OPCODE => Self::AcquireMem(AcquireMem::parse(raw)?),
            layout::release_mem::OPCODE => Self::ReleaseMem(ReleaseMem::parse(raw)?),
            layout::event_write::OPCODE => Self::EventWrite(EventWrite::parse(raw)?),
            layout::write_data::OPCODE => Self::WriteData(WriteData::parse(raw)?),
            layout::copy_data::OPCODE => Self::CopyData(CopyData::parse(raw)?),
            layout::dma_data::OPCODE => Self::DmaData(DmaData::parse(raw)?),
            layout::wait_reg_mem::OPCODE => Self::WaitRegMem(WaitRegMem::parse32(raw)?),
            layout::wait_reg_mem64::OPCODE => Self::WaitRegMem(WaitRegMem::parse64(raw)?),
            layout::atomic_mem::OPCODE => Self::AtomicMem(AtomicMem::parse(raw)?),
            layout::cond_exec::OPCODE => Self::CondExec(CondExec::parse(raw)?),
            layout::pred_exec::OPCODE => Self::PredExec(PredExec::parse(raw)?),
            layout::cond_write::OPCODE => Self::CondWrite(CondWrite::parse(raw)?),
            layout::indirect_buffer::OPCODE if !is_conditional_branch(raw.opcode, body) => {
                Self::IndirectBuffer(IndirectBuffer::parse(raw)?)
            }
            layout::set_resources::OPCODE => Self::SetResources(SetResources::parse(raw)?),
            layout::map_queues::OPCODE => Self::MapQueues(MapQueues::parse(raw)?),
            layout::unmap_queues::OPCODE => Self::UnmapQueues(UnmapQueues::parse(raw)?),
            layout::query_status::OPCODE => Self::QueryStatus(QueryStatus::parse(raw)?),
            layout::run_list::OPCODE => Self::RunList(RunList::parse(raw)?),
            layout::invalidate_tlbs::OPCODE => Self::InvalidateTlbs(InvalidateTlbs::parse(raw)?),
            opcode => Self::Other(Other { opcode: opcode as u8, body }),
        })
    }

    fn describe_rest(&self, dwords: &[u32], fields: &mut Fields<'_>) {
        let (header, _) = read_layout::<Header>(dwords);
        // The flag's other value, for compute, is what our packets for a process's queue have.
        if !header.shader() {
            fields.add("shader_type", Value::Named("GRAPHICS", 0));
        }
        for (name, is_set) in
            [("predicated", header.predicated()), ("reset_filter_cam", header.reset_filter_cam())]
        {
            if is_set {
                fields.bits(name, true);
            }
        }
        fields.reserved(0, header.reserved_bits());
        if let Self::AcquireMem(_) = self {
            AcquireMem::describe_rest(dwords, fields);
        }
    }
}
