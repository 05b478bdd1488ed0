//! The command processor of a PM4 queue: fetching packets, control flow, and the end of the pipe.
//!
//! As on hardware, it does not wait for what it starts. Dispatches and releases go into a pipe, and
//! a release takes effect when it comes out at the other end.

use std::collections::VecDeque;
use std::sync::Arc;

use kfd_pm4::layout::release_mem::{DataSel, DstSel, EventIndex, IntSel};
use kfd_pm4::layout::{self, Header, event_write};
use kfd_pm4::{
    CachePolicy, Decode, Describe, EventType, IndirectBuffer, Packet, ReleaseEvent, ReleaseMem,
};
use zerocopy::IntoBytes;

use super::cache_actions::CacheActions;
use super::data_packets::DataMover;
use super::launch::Launch;
use super::port::Route;
use super::queue::{Pace, Place, Turn};
use super::registers::ShaderRegisters;
use super::symbols::KernelCache;
use super::transfer::aligned;
use super::{Step, bad_packet, not_modelled};
use crate::sync::lock;
use crate::{Cause, Report};

/// How many dispatches and releases may be under way before the processor waits.
const PIPE_DEPTH: usize = 128;

/// The length of the conditional packet that shares INDIRECT_BUFFER's opcode.
const COND_INDIRECT_BUFFER_DWORDS: u64 = 14;

#[derive(Debug)]
enum InPipe {
    Launch(Arc<Launch>),
    Release { packet: ReleaseMem, place: Place, tick: u64, ends_submission: bool },
}

/// What is left of an indirect buffer.
#[derive(Clone, Copy, Debug)]
struct Indirect {
    address: u64,
    dwords: u64,
}

#[derive(Debug, Default)]
pub(super) struct CommandProcessor {
    registers: ShaderRegisters,
    kernels: KernelCache,
    data: DataMover,
    pipe: VecDeque<InPipe>,
    indirect: Option<Indirect>,
    /// Dwords that a COND_EXEC has yet to skip.
    skipping: u64,
    /// The packet at hand was tried before, and has been traced.
    is_retry: bool,
    buffer: Vec<u32>,
}

impl CommandProcessor {
    pub(super) fn step(&mut self, turn: &mut Turn<'_>) -> Step<Pace> {
        match self.pipe.front() {
            Some(InPipe::Launch(launch)) if !launch.has_ended() => {}
            Some(_) => return self.retire(turn).map(|()| Pace::Going),
            None => {}
        }
        if let Some(pace) = self.data.continue_transfer(turn)? {
            return Ok(pace);
        }
        self.indirect.take_if(|indirect| indirect.dwords == 0);
        let available = self.indirect.map_or(turn.ring.pending(), |indirect| indirect.dwords);
        if available == 0 || self.pipe.len() >= PIPE_DEPTH {
            return Ok(Pace::Blocked);
        }
        if self.skipping > 0 {
            let skipped = self.skipping.min(available);
            self.skipping -= skipped;
            self.consume(turn, skipped);
            return Ok(Pace::Going);
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        let pace = self.next_packet(turn, available, &mut buffer);
        self.buffer = buffer;
        pace
    }

    fn fetch(&self, turn: &mut Turn<'_>, dwords: &mut [u32]) -> Step {
        match self.indirect {
            Some(indirect) => turn.port.read(Route::Fetch, indirect.address, dwords.as_mut_bytes()),
            None => turn.ring.peek(&mut turn.port, dwords),
        }
    }

    fn consume(&mut self, turn: &mut Turn<'_>, dwords: u64) {
        match &mut self.indirect {
            Some(indirect) => {
                *indirect = Indirect {
                    address: indirect.address + dwords * 4,
                    dwords: indirect.dwords - dwords,
                }
            }
            None => turn.consume(dwords),
        }
    }

    fn next_packet(
        &mut self,
        turn: &mut Turn<'_>,
        available: u64,
        buffer: &mut Vec<u32>,
    ) -> Step<Pace> {
        let target = turn.port.device.node.target;
        let indirect = self.indirect.map(|indirect| indirect.address);
        let mut place = Place { name: "a packet", ring_offset: turn.ring.offset(), indirect };
        turn.place = Some(place);
        turn.port.act_for(None);
        let mut first = [0];
        self.fetch(turn, &mut first)?;
        let length = match Packet::length(target, &first) {
            Ok(length) => length as u64,
            Err(_) if first == [0] && indirect.is_none() => {
                return bad_packet(
                    "a dword of 0 is no packet; is the doorbell in bytes, where PM4 counts dwords?",
                );
            }
            Err(error) => return bad_packet(error.to_string()),
        };
        let opcode = Header::from_bits(first[0]).it_opcode();
        place.name = layout::OPCODES
            .iter()
            .find(|(known, _)| *known == opcode)
            .map_or("a packet", |(_, name)| name);
        turn.place = Some(place);
        if length > available && indirect.is_some() {
            return bad_packet(format!(
                "the packet has {length} dwords, but its indirect buffer ends after {available}"
            ));
        } else if length > available {
            turn.ring.cut_short(&mut turn.port, length);
            return Ok(Pace::Blocked);
        }
        if opcode == layout::indirect_buffer::OPCODE && length == COND_INDIRECT_BUFFER_DWORDS {
            return only_in_indirect_buffers("COND_INDIRECT_BUFFER", place);
        }
        buffer.resize(length as usize, 0);
        self.fetch(turn, buffer)?;
        let decoded =
            Packet::decode(target, buffer).or_else(|error| bad_packet(error.to_string()))?;
        let packet = decoded.packet;
        if turn.port.machine.is_tracing() && !self.is_retry {
            turn.trace(&decoded);
        }
        self.is_retry = !self.is_ready(turn, &packet)?;
        if self.is_retry {
            return Ok(Pace::Blocked);
        }
        self.consume(turn, length);
        turn.done.packets += 1;
        self.execute(turn, packet, place).map(|()| Pace::Going)
    }

    /// Does the part of a packet that may have to be tried again.
    fn is_ready(&mut self, turn: &mut Turn<'_>, packet: &Packet<'_>) -> Step<bool> {
        match packet {
            Packet::WaitRegMem(wait) => self.data.wait(turn, wait),
            Packet::AtomicMem(atomic) => self.data.atomic(turn, atomic),
            Packet::EventWrite(event)
                if event.control.event_type() == EventType::CS_PARTIAL_FLUSH =>
            {
                if event.control.event_index() != event_write::EventIndex::CS_PARTIAL_FLUSH {
                    return bad_packet("CS_PARTIAL_FLUSH needs event index 4");
                }
                Ok(self.pipe.iter().all(|entry| !matches!(entry, InPipe::Launch(_))))
            }
            Packet::EventWrite(event) => {
                not_modelled(format!("the event {:?}", event.control.event_type()))
            }
            _ => Ok(true),
        }
    }

    fn execute(&mut self, turn: &mut Turn<'_>, packet: Packet<'_>, place: Place) -> Step {
        let device = turn.port.device;
        match packet {
            Packet::Nop(_)
            | Packet::WaitRegMem(_)
            | Packet::AtomicMem(_)
            | Packet::EventWrite(_) => {}
            Packet::SetShReg(set) => self.registers.set(set.register(), set.values)?,
            Packet::SetUconfigReg(set) => {
                return not_modelled(format!("the register {:#x}", set.register()));
            }
            Packet::DispatchDirect(dispatch) => {
                if let Some(launch) =
                    self.registers.launch(turn, &mut self.kernels, &dispatch, place)?
                {
                    lock(&turn.queue.launches).push_back(launch.clone());
                    self.pipe.push_back(InPipe::Launch(launch));
                    turn.done.dispatches += 1;
                }
            }
            Packet::AcquireMem(acquire) => {
                turn.port.publish_writes();
                let range = acquire.base.get()..acquire.base.get().saturating_add(acquire.bytes);
                match acquire.gcr {
                    Some(gcr) => CacheActions::from_gcr(device, gcr, range).apply(turn),
                    None => CacheActions::from_coher(acquire.coher, range).apply(turn),
                }
            }
            Packet::ReleaseMem(packet) => {
                check_release(turn, &packet)?;
                let ends_submission =
                    turn.ring.pending() == 0 && self.indirect.is_none_or(|rest| rest.dwords == 0);
                self.pipe.push_back(InPipe::Release {
                    packet,
                    place,
                    tick: device.races.tick(),
                    ends_submission,
                });
            }
            Packet::WriteData(write) => self.data.write(turn, &write)?,
            Packet::CopyData(copy) => self.data.copy(turn, &copy)?,
            Packet::DmaData(dma) => self.data.start_transfer(turn, &dma)?,
            Packet::CondWrite(write) => self.data.write_if(turn, &write)?,
            Packet::CondExec(condition) => {
                let address = aligned("the condition's address", condition.address.get(), 4)?;
                if turn.port.read_word(Route::Signal, address, 4)? == 0 {
                    self.skipping = condition.count.exec_count().into();
                }
                if self.indirect.is_some_and(|rest| rest.dwords < self.skipping) {
                    return bad_packet(
                        "the dwords to skip reach past the end of the indirect buffer",
                    );
                }
            }
            Packet::IndirectBuffer(buffer) => self.enter(&buffer)?,
            _ if place.name == "PRED_EXEC" => return only_in_indirect_buffers("PRED_EXEC", place),
            _ if place.name == "a packet" => return bad_packet("no packet has this opcode"),
            other => return not_modelled(format!("the packet {}", other.name())),
        }
        Ok(())
    }

    fn enter(&mut self, buffer: &IndirectBuffer) -> Step {
        let control = buffer.control;
        if !control.valid() || control.privileged() {
            return bad_packet(
                "an indirect buffer on a compute queue must have VALID set and PRIV clear",
            );
        } else if self.indirect.is_some() && !control.chain() {
            return bad_packet(
                "compute queues have one level of indirect buffer; only a chain may lead on from it",
            );
        }
        let address = aligned("the indirect buffer", buffer.address.get(), 4)?;
        self.indirect = Some(Indirect { address, dwords: control.ib_size().into() });
        Ok(())
    }

    /// Takes the oldest entry, whose time has come, out of the pipe.
    fn retire(&mut self, turn: &mut Turn<'_>) -> Step {
        let Some(InPipe::Release { packet, place, tick, ends_submission }) = self.pipe.pop_front()
        else {
            return Ok(());
        };
        let (machine, device) = (turn.port.machine, turn.port.device);
        turn.place = Some(place);
        turn.port.act_for(None);
        CacheActions::from_release(device, packet.event).apply(turn);
        turn.publish()?;

        let (data, address) = (packet.control.data_sel(), packet.address.get());
        let interrupts =
            !matches!(packet.control.int_sel(), IntSel::NONE | IntSel::SEND_DATA_AND_WRITE_CONFIRM);
        // In the middle of a submission, a plain write is a barrier and not news for the host.
        // Nor is an interrupt that writes nothing and names no event, as before tinygrad's timestamps.
        let tells_host = match data {
            DataSel::NONE => interrupts && packet.context != 0,
            _ => interrupts || ends_submission,
        };
        if let Some((address, writer)) =
            tells_host.then(|| device.unreleased.visible_to_host(turn.queue.id, tick)).flatten()
        {
            let name = writer.work.name.escape_debug();
            let message = format!(
                "the host is told of the end of {name}, whose writes may still be in L2; release with a write-back"
            );
            turn.port
                .hazards()
                .push(Report::new(Cause::MissingRelease, message).at_address(address));
        }
        if tells_host && data != DataSel::NONE {
            check_value_leaves_l2(turn, &packet)?;
        }
        if !turn.raise_hazards() {
            return Ok(());
        }
        match data {
            DataSel::NONE => {}
            DataSel::SEND_32_BIT_LOW => {
                turn.port.write_word(Route::Signal, address, 4, packet.data)?
            }
            DataSel::SEND_64_BIT_DATA => {
                turn.port.write_word(Route::Signal, address, 8, packet.data)?
            }
            _ => turn.port.write_word(Route::Signal, address, 8, machine.gpu_clock())?,
        }
        // `event_interrupt_isr_v9` and `_v11` drop these.
        let chip = device.node.chip;
        let is_dropped = (chip.is_gfx9() && packet.context == 0)
            || (chip.has_mes() && packet.context >> 24 & 1 != 0);
        if interrupts && !is_dropped {
            machine.interrupt(packet.context);
        }
        Ok(())
    }
}

/// GFX9 writes a release's value after its cache actions, and through L2. libkfd lost fences so.
fn check_value_leaves_l2(turn: &mut Turn<'_>, packet: &ReleaseMem) -> Step {
    let ReleaseEvent::Gfx9(event) = packet.event else { return Ok(()) };
    let mapping = turn.port.mapping(packet.address.get(), "a write to")?;
    if mapping.cached && mapping.is_host_visible() && event.cache_policy() != CachePolicy::BYPASS {
        turn.port.hazard(
            Cause::MissingRelease,
            "the release's own value may stay in L2, unseen by the host; put it in UNCACHED memory",
        );
    }
    Ok(())
}

fn only_in_indirect_buffers<T>(name: &str, place: Place) -> Step<T> {
    match place.indirect {
        Some(_) => not_modelled(format!("the packet {name}")),
        None => bad_packet(format!("{name} works only inside an indirect buffer")),
    }
}

fn check_release(turn: &Turn<'_>, packet: &ReleaseMem) -> Step {
    if !turn.queue.has_eop_buffer {
        let message = "RELEASE_MEM needs the queue's EOP buffer, whose address is 0";
        return Err(Report::new(Cause::PageFault, message).at_address(0));
    }
    let (event, index) = match packet.event {
        ReleaseEvent::Gfx9(event) => (event.event_type(), event.event_index()),
        ReleaseEvent::Gfx10(event) => (event.event_type(), event.event_index()),
        _ => return not_modelled("this generation's RELEASE_MEM"),
    };
    let wanted = match event {
        EventType::CACHE_FLUSH_AND_INV_TS_EVENT
        | EventType::CACHE_FLUSH_TS
        | EventType::BOTTOM_OF_PIPE_TS => EventIndex::END_OF_PIPE,
        EventType::CS_DONE => EventIndex::SHADER_DONE,
        _ => return bad_packet(format!("{event:?} is not an event at the end of a compute pipe")),
    };
    let control = packet.control;
    if index != wanted {
        return bad_packet(format!("{event:?} needs the event index {wanted:?}, not {index:?}"));
    } else if !matches!(control.dst_sel(), DstSel::MEMORY_CONTROLLER | DstSel::TC_L2) {
        return not_modelled(format!("a release to {:?}", control.dst_sel()));
    } else if control.int_sel().get() > IntSel::UNCONDITIONALLY_SEND_INT_CTXID.get() {
        return not_modelled(format!("a release with {:?}", control.int_sel()));
    }
    let size = match control.data_sel() {
        DataSel::NONE => 1,
        DataSel::SEND_32_BIT_LOW => 4,
        DataSel::SEND_64_BIT_DATA
        | DataSel::SEND_GPU_CLOCK_COUNTER
        | DataSel::SEND_SYSTEM_CLOCK_COUNTER => 8,
        other => return not_modelled(format!("a release of {other:?}")),
    };
    aligned("the release's address", packet.address.get(), size).map(drop)
}
