//! The PM4 packets that read, write or wait for memory.

use std::sync::atomic::Ordering::SeqCst;

use kfd_pm4::layout::{atomic_mem, cond_write, copy_data, dma_data, wait_reg_mem, write_data};
use kfd_pm4::{AtomicMem, CachePolicy, CondWrite, CopyData, DmaData, WaitRegMem, WriteData};
use zerocopy::IntoBytes;

use crate::Cause;
use crate::gpu::port::Route;
use crate::gpu::queue::{Pace, Turn};
use crate::gpu::transfer::{Atomic, Source, Transfer, aligned, holds};
use crate::gpu::{Step, bad_packet, not_modelled};

/// `BIF_BX_PF_GPU_HDP_FLUSH_REQ` and `_DONE`, which every generation has at the same address.
const HDP_FLUSH_REQUEST: u32 = 0xe26;
const HDP_FLUSH_DONE: u32 = 0xe27;

/// `dst_sel` 1 of WRITE_DATA: memory, written in step with register accesses (`soc15d.h`).
const WRITE_TO_MEMORY_IN_STEP: u32 = 1;

#[derive(Debug, Default)]
pub(super) struct DataMover {
    /// The copy under way. A compute queue always waits for it: CP_SYNC is a bit of graphics
    /// queues alone (Mesa's `radv_cs_emit_cp_dma`).
    transfer: Option<Transfer>,
    bypasses_l2: bool,
    atomic_result: u64,
}

/// Runs `action` as work that is over at once.
fn briefly<T>(turn: &mut Turn<'_>, action: impl FnOnce(&mut Turn<'_>) -> Step<T>) -> Step<T> {
    let races = &turn.port.device.races;
    let work = races.begin(turn.queue.id, turn.place.unwrap_or_default().name.into());
    turn.port.act_for(Some(&work));
    let result = turn.publish().and_then(|()| action(turn));
    races.end(&work);
    result
}

/// A write that bypasses L2 leaves nothing there to release.
fn leave_l2(turn: &mut Turn<'_>, policy: CachePolicy) {
    if policy == CachePolicy::BYPASS {
        turn.port.forget_writes();
    }
}

fn signal_route(policy: CachePolicy) -> Route {
    if policy == CachePolicy::BYPASS { Route::SystemSignal } else { Route::Signal }
}

impl DataMover {
    pub(super) fn wait(&mut self, turn: &mut Turn<'_>, packet: &WaitRegMem) -> Step<bool> {
        let control = packet.control;
        if control.mem_space() == wait_reg_mem::MemSpace::MEMORY_SPACE {
            if packet.wide && turn.port.device.node.chip.gc < (9, 4, 2) {
                turn.port.hazard(
                    Cause::UnreliablePacket,
                    "GFX9 does not define WAIT_REG_MEM64; compare 32 bits",
                );
            }
            let size = if packet.wide { 8 } else { 4 };
            let address = aligned("the polled address", packet.address.get(), size)?;
            let value = turn.port.read_word(signal_route(control.cache_policy()), address, size)?;
            return holds(control.function(), value & packet.mask, packet.reference);
        }
        let registers = (packet.address.lo(), packet.address.hi());
        if control.operation() != wait_reg_mem::Operation::WR_WAIT_WR_REG
            || registers != (HDP_FLUSH_REQUEST, HDP_FLUSH_DONE)
        {
            return not_modelled(format!("a wait on the register {:#x}", registers.0));
        }
        // Each bit of the request asks for a flush, and is answered by the same bit.
        if packet.reference & packet.mask != 0 {
            turn.port.device.hdp.flush();
        }
        holds(control.function(), packet.reference & packet.mask, packet.reference)
    }

    /// Returns `false` if a looping compare-and-swap has to go round again.
    pub(super) fn atomic(&mut self, turn: &mut Turn<'_>, packet: &AtomicMem) -> Step<bool> {
        let control = packet.control;
        let atomic = Atomic {
            op: control.atomic(),
            address: packet.address.get(),
            operand: packet.src,
            expected: packet.compare,
        };
        if turn.port.device.node.chip.is_gfx9() {
            if control.command() == atomic_mem::Command::WAIT_FOR_WRITE_CONFIRMATION {
                turn.port.hazard(
                    Cause::UnreliablePacket,
                    "waiting for an atomic's confirmation stalls GFX9; use the single-pass command",
                );
            } else if !atomic.returns() {
                turn.port.hazard(
                    Cause::UnreliablePacket,
                    "GFX9 can lose an atomic that returns nothing; use the returning form",
                );
            }
        }
        super::xccs::check_happens_once(turn, "performs this atomic");
        turn.publish()?;
        if !turn.raise_hazards() {
            return Ok(false);
        }
        let route = signal_route(control.cache_policy());
        let (old, has_failed) = atomic.perform(&mut turn.port, route)?;
        for _ in 1..turn.port.xccs().count() {
            atomic.perform(&mut turn.port, route)?;
        }
        self.atomic_result = old;
        Ok(!has_failed || control.command() != atomic_mem::Command::LOOP_UNTIL_COMPARE_SATISFIED)
    }

    pub(super) fn write(&mut self, turn: &mut Turn<'_>, packet: &WriteData<'_>) -> Step {
        use write_data::{AddrIncr, DstSel};
        let control = packet.control;
        if !matches!(control.dst_sel(), DstSel::TC_L2 | DstSel::MEMORY)
            && control.dst_sel().get() != WRITE_TO_MEMORY_IN_STEP
        {
            return not_modelled(format!("a write to {:?}", control.dst_sel()));
        }
        let address = aligned("the destination", packet.address.get(), 4)?;
        let data = match control.addr_incr() {
            AddrIncr::INCREMENT_ADDRESS => packet.data,
            _ => &packet.data[packet.data.len().saturating_sub(1)..],
        };
        briefly(turn, |turn| turn.port.write(Route::L2, address, data.as_bytes()))?;
        leave_l2(turn, control.cache_policy());
        Ok(())
    }

    pub(super) fn write_if(&mut self, turn: &mut Turn<'_>, packet: &CondWrite) -> Step {
        let control = packet.control;
        if control.poll_space() != cond_write::PollSpace::MEMORY
            || control.write_space() != cond_write::WriteSpace::MEMORY
        {
            return not_modelled("a conditional write from or to a register");
        }
        let polled = aligned("the polled address", packet.poll_address.get(), 4)?;
        let destination = aligned("the destination", packet.write_address.get(), 4)?;
        let value = turn.port.read_word(Route::Signal, polled, 4)? & u64::from(packet.mask);
        if holds(control.function(), value, packet.reference.into())? {
            turn.publish()?;
            turn.port.write_word(Route::Signal, destination, 4, packet.data.into())?;
        }
        Ok(())
    }

    pub(super) fn copy(&mut self, turn: &mut Turn<'_>, packet: &CopyData) -> Step {
        use copy_data::{CountSel, DstSel, SrcSel};
        let control = packet.control;
        let size = if control.count_sel() == CountSel::BITS_64_OF_DATA { 8 } else { 4 };
        if !matches!(control.dst_sel(), DstSel::TC_L2 | DstSel::TC_L2_OBSOLETE) {
            return not_modelled(format!("a copy to {:?}", control.dst_sel()));
        }
        let destination = aligned("the destination", packet.dst.get(), size)?;
        briefly(turn, |turn| {
            let value = match control.src_sel() {
                SrcSel::TC_L2 | SrcSel::TC_L2_OBSOLETE => turn.port.read_word(
                    Route::L2,
                    aligned("the source", packet.src, size)?,
                    size,
                )?,
                SrcSel::IMMEDIATE_DATA => packet.src,
                SrcSel::ATOMIC_RETURN_DATA => self.atomic_result,
                SrcSel::GPU_CLOCK_COUNT | SrcSel::SYSTEM_CLOCK_COUNT => turn.port.gpus.clock(),
                other => return not_modelled(format!("a copy from {other:?}")),
            };
            turn.port.write_word(Route::L2, destination, size, value)
        })?;
        leave_l2(turn, control.dst_cache_policy());
        Ok(())
    }

    pub(super) fn start_transfer(&mut self, turn: &mut Turn<'_>, packet: &DmaData) -> Step {
        use dma_data::{Daic, Das, DstSel, Saic, Sas, SrcSel};
        let (control, command) = (packet.control, packet.command);
        let (destination, bytes) = (packet.dst.get(), command.byte_count());
        let is_plain = (command.sas(), command.das(), command.saic(), command.daic())
            == (Sas::MEMORY, Das::MEMORY, Saic::INCREMENT, Daic::INCREMENT);
        if turn.port.gpus.refuses_cp_dma.load(SeqCst) {
            return bad_packet("the command processor's DMA was broken on request");
        } else if !is_plain || control.dst_sel() == DstSel::GDS || control.src_sel() == SrcSel::GDS
        {
            return not_modelled("a DMA that involves registers, GDS or a fixed address");
        }
        if turn.port.device.node.chip.is_gfx9() && bytes > dma_data::BYTE_COUNT_GFX9.max() {
            turn.port.hazard(
                Cause::UnreliablePacket,
                format!("{bytes} bytes do not fit GFX9's count of 21 bits; split the copy"),
            );
        }
        // Mesa uses no CP DMA from gfx940 on (`has_cp_dma`). ROCr does copy with it there.
        if turn.port.device.node.chip.has_xccs() && control.src_sel() == SrcSel::DATA {
            turn.port.hazard(
                Cause::CpDmaFill,
                "Mesa rules out DMA_DATA on this chip, and ROCr only copies with it; fill with a kernel or SDMA",
            );
        }
        let source = match control.src_sel() {
            SrcSel::DATA if (destination | u64::from(bytes)) % 4 != 0 => {
                return bad_packet("a fill works on whole, aligned dwords");
            }
            SrcSel::DATA => Source::Pattern((packet.src as u32).to_le_bytes()),
            _ => Source::Memory(packet.src),
        };
        // With nowhere to write to, it only prefetches.
        let remaining = if control.dst_sel() == DstSel::DST_NOWHERE { 0 } else { bytes.into() };
        let work = turn.port.device.races.begin(turn.queue.id, "DMA_DATA".into());
        // Mesa has it that GFX12's copies go past L2, as SDMA's do.
        let route = if turn.port.device.node.chip.is_gfx12() { Route::Sdma } else { Route::L2 };
        self.transfer = Some(Transfer { work, route, source, destination, remaining });
        self.bypasses_l2 = control.dst_cache_policy() == CachePolicy::BYPASS;
        Ok(())
    }

    /// Goes on with the copy under way, if there is one.
    pub(super) fn continue_transfer(&mut self, turn: &mut Turn<'_>) -> Step<Option<Pace>> {
        let Some(transfer) = &mut self.transfer else { return Ok(None) };
        turn.done.cp_dma_bytes += transfer.step(&mut turn.port)?;
        if self.bypasses_l2 {
            turn.port.forget_writes();
        }
        if transfer.remaining > 0 {
            return Ok(Some(Pace::Tired));
        }
        turn.port.device.races.end(&transfer.work);
        self.transfer = None;
        Ok(Some(Pace::Going))
    }
}
