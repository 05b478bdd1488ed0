//! Arbitrary packets and streams that are valid for a chosen GPU.

use std::vec::Vec;

use arbitrary::{Arbitrary, Result, Unstructured};
use kfd_abi::__private::fuzzing::{self, Fit, align, fit_atomic, not_empty};
use kfd_abi::{ArbitraryFor, GpuAddr, Properties, Target};

use crate::layout::{
    Header, acquire_mem, atomic_mem, copy_data, dma_data, release_mem, wait_reg_mem,
};
use crate::packets::*;
use crate::{Decode, Packet};

/// Whole packets that are valid for one GPU. Their addresses and values are arbitrary.
///
/// ```
/// # use kfd_abi::{ArbitraryFor, Target};
/// let mut input = arbitrary::Unstructured::new(b"any bytes at all, from a fuzzer");
/// let stream = kfd_pm4::Stream::arbitrary_for(Target::GFX1100, &mut input)?;
/// assert!(kfd_pm4::Decoder::new(Target::GFX1100, &stream.dwords).all(|packet| packet.is_ok()));
/// # Ok::<(), arbitrary::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The encoded packets.
    pub dwords: Vec<u32>,
}

/// It takes all that is left of the input.
impl ArbitraryFor<'_> for Stream {
    fn arbitrary_for(target: Target, u: &mut Unstructured<'_>) -> Result<Self> {
        let free_dwords = |packet: &Packet<'_>| match packet {
            Packet::Nop(Nop { body }) | Packet::Other(Other { body, .. }) => body.len(),
            Packet::SetShReg(set) => set.values.len(),
            Packet::SetUconfigReg(set) => set.values.len(),
            Packet::WriteData(write) => write.data.len(),
            _ => 0,
        };
        Ok(Self { dwords: fuzzing::stream(target, u, free_dwords)? })
    }
}

/// Never with the opcode of a packet that has a type, as which it would decode.
impl<'a> Arbitrary<'a> for Other<'a> {
    fn arbitrary(u: &mut Unstructured<'a>) -> Result<Self> {
        let is_other = |opcode: &u8| {
            let probe = [u32::from(*opcode) << Header::IT_OPCODE.low_bit()];
            matches!(Packet::parse(Target::GFX900, &probe), Ok(Packet::Other(_)))
        };
        let opcode = (u.arbitrary()?..=u8::MAX).find(is_other).unwrap_or(u8::MAX);
        Ok(Self { opcode, body: fuzzing::payload(u)? })
    }
}

kfd_abi::fit_packets! {
    |packet, gpu, _target| Packet {
        Nop(Nop<'a>) => {}
        SetShReg(SetShReg<'a>) => { packet.keep_in_reach() }
        SetUconfigReg(SetUconfigReg<'a>) => { packet.keep_in_reach() }
        DispatchDirect(DispatchDirect) => {
            packet.initiator.set_cs_w32_en(packet.initiator.cs_w32_en() && gpu.wave32)
        }
        AcquireMem(AcquireMem) => {
            let last_base = u64::from(acquire_mem::COHER_BASE_HI.max()) << 40 | 0xff_ffff_ff00;
            packet.gcr = gpu.pm4.gcr.then(|| packet.gcr.unwrap_or_default());
            packet.base = GpuAddr::new(packet.base.get() & last_base);
            packet.bytes &= AcquireMem::ALL_BYTES;
        }
        ReleaseMem(ReleaseMem) => { fit_release(packet, gpu) }
        EventWrite(EventWrite) => { packet.address.iter_mut().for_each(|it| align(it, 8)) }
        WriteData(WriteData<'a>) => {
            packet.address = packet.destination().fit(packet.address);
            not_empty(&mut packet.data);
        }
        CopyData(CopyData) => {
            let (src, dst) = packet.operands();
            (packet.src, packet.dst) = (src.fit(GpuAddr::new(packet.src)).get(), dst.fit(packet.dst));
            if packet.control.src_sel() == copy_data::SrcSel::IMMEDIATE_DATA && !packet.is_wide() {
                packet.src &= LOW_DWORD;
            }
        }
        DmaData(DmaData) => { fit_transfer(packet, gpu) }
        WaitRegMem(WaitRegMem) => { fit_wait(packet, gpu) }
        AtomicMem(AtomicMem) => {
            let operands = [&mut packet.src, &mut packet.compare];
            fit_atomic(packet.control.atomic(), &mut packet.address, operands);
            packet.loop_interval &= atomic_mem::LOOP_INTERVAL.max();
        }
        CondExec(CondExec) => { align(&mut packet.address, 4) }
        PredExec(PredExec) => {}
        CondWrite(CondWrite) => {
            let (poll, write) = packet.operands();
            packet.poll_address = poll.fit(packet.poll_address);
            packet.write_address = write.fit(packet.write_address);
        }
        IndirectBuffer(IndirectBuffer) => { align(&mut packet.address, 4) }
        SetResources(SetResources) => {}
        MapQueues(MapQueues) => {
            align(&mut packet.mqd, 4);
            align(&mut packet.write_pointer, 4);
        }
        UnmapQueues(UnmapQueues) => {}
        QueryStatus(QueryStatus) => { align(&mut packet.address, 4) }
        RunList(RunList) => { align(&mut packet.address, 4) }
        InvalidateTlbs(InvalidateTlbs) => {}
        Other(Other<'a>) => { not_empty(&mut packet.body) }
    }
}

const LOW_DWORD: u64 = u32::MAX as u64;

fn fit_release(packet: &mut ReleaseMem, gpu: &Properties) {
    use release_mem::DataSel;
    let bits = match packet.event {
        ReleaseEvent::Gfx9(event) => event.into(),
        ReleaseEvent::Gfx10(event) => event.into(),
    };
    packet.event = match gpu.pm4.gcr {
        true => ReleaseEvent::Gfx10(fuzzing::without_reserved(bits)),
        false => ReleaseEvent::Gfx9(fuzzing::without_reserved(bits)),
    };
    if matches!(packet.control.data_sel(), DataSel::SEND_32_BIT_LOW | DataSel::ATOMIC_ADD32BIT_LOW)
    {
        packet.data &= LOW_DWORD;
        align(&mut packet.address, 4);
    } else {
        align(&mut packet.address, 8);
    }
}

fn fit_transfer(packet: &mut DmaData, gpu: &Properties) {
    let mut command = packet.command.into_bits();
    if !gpu.pm4.wide_dma_count {
        command &= !dma_data::Command::BYTE_COUNT.mask() | dma_data::BYTE_COUNT_GFX9.mask();
    }
    if packet.control.src_sel() == dma_data::SrcSel::DATA {
        (packet.src, command) = (packet.src & LOW_DWORD, command & !3);
        align(&mut packet.dst, 4);
    }
    packet.command = command.into();
}

fn fit_wait(packet: &mut WaitRegMem, gpu: &Properties) {
    packet.wide &= gpu.pm4.wait64;
    if !packet.wide {
        (packet.reference, packet.mask) = (packet.reference & LOW_DWORD, packet.mask & LOW_DWORD);
    }
    let (address, register) = (packet.address, wait_reg_mem::REG_POLL_ADDR.max());
    packet.address = match packet.memory() {
        Some(memory) => memory.fit(address),
        None => GpuAddr::from_lo_hi(address.lo() & register, address.hi() & register),
    };
}
