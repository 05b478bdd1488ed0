//! The command processor, for a PM4 ring or an AQL queue's buffers: fetching and control flow.
//!
//! As on hardware, it does not wait for what it starts. Dispatches and releases go into a pipe, and
//! a release takes effect when it comes out at the other end.

mod data_packets;
mod registers;
mod release;
mod xccs;

use std::collections::VecDeque;
use std::sync::Arc;

use kfd_pm4::layout::{self, Header, event_write};
use kfd_pm4::registers::PgmRsrc2;
use kfd_pm4::{Decode, Decoder, Describe, EventType, IndirectBuffer, Packet};
use zerocopy::IntoBytes;

use crate::gpu::cache_actions::CacheActions;
use crate::gpu::launch::Launch;
use crate::gpu::port::Route;
use crate::gpu::queue::{Pace, Place, Turn};
use crate::gpu::symbols::KernelCache;
use crate::gpu::transfer::aligned;
use crate::gpu::{Step, bad_packet, dispatch, not_modelled};
use crate::hazards::Xccs;
use data_packets::DataMover;
use registers::ShaderRegisters;
use release::Release;

/// How far the processor looks for the end of a submission.
const MAX_EPILOGUE_DWORDS: u64 = 64;

/// How many dispatches and releases may be under way before the processor waits.
const PIPE_DEPTH: usize = 128;

/// The length of the conditional packet that shares INDIRECT_BUFFER's opcode.
const COND_INDIRECT_BUFFER_DWORDS: u64 = 14;

#[derive(Debug)]
enum InPipe {
    Launch(Arc<Launch>),
    Release(Release),
}

/// What is left of an indirect buffer.
#[derive(Clone, Copy, Debug)]
struct Indirect {
    address: u64,
    dwords: u64,
}

#[derive(Debug, Default)]
pub(in crate::gpu) struct CommandProcessor {
    registers: ShaderRegisters,
    kernels: KernelCache,
    data: DataMover,
    pipe: VecDeque<InPipe>,
    /// How many entries have left the pipe.
    retired: u64,
    indirect: Option<Indirect>,
    /// The XCCs that a PRED_EXEC chose, and for how many more dwords.
    guard: Option<(Xccs, u64)>,
    /// Those that execute the packet at hand.
    xccs: Xccs,
    lone_waits: xccs::LoneWaits,
    /// The addresses and values of the last releases. A wait for one orders only this queue.
    own_fences: [(u64, u64); 4],
    /// Dwords that a COND_EXEC or PRED_EXEC has yet to skip.
    skipping: u64,
    /// The packet at hand was tried before, and has been traced.
    is_retry: bool,
    buffer: Vec<u32>,
}

impl CommandProcessor {
    pub(in crate::gpu) fn step(&mut self, turn: &mut Turn<'_>) -> Step<Pace> {
        match self.pipe.front() {
            Some(InPipe::Launch(launch)) if !launch.has_ended() => {}
            Some(_) => {
                self.retired += 1;
                if let Some(InPipe::Release(release)) = self.pipe.pop_front() {
                    release.perform(turn)?;
                }
                return Ok(Pace::Going);
            }
            None => {}
        }
        turn.port.act_on(self.xccs);
        if let Some(pace) = self.data.continue_transfer(turn)? {
            return Ok(pace);
        }
        self.indirect.take_if(|indirect| indirect.dwords == 0);
        let in_ring = if turn.queue.is_aql() { 0 } else { turn.ring.pending() };
        let available = self.indirect.map_or(in_ring, |indirect| indirect.dwords);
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

    /// Whether an indirect buffer has packets left, or a copy that is under way.
    pub(super) fn is_in_buffer(&self) -> bool {
        self.indirect.is_some()
    }

    /// How many dispatches and releases have entered the pipe, and how many have left it.
    pub(super) fn pipe_counts(&self) -> (u64, u64) {
        (self.retired + self.pipe.len() as u64, self.retired)
    }

    /// Hears that an AQL packet starts.
    pub(super) fn start_packet(
        &mut self,
        turn: &mut Turn<'_>,
        has_barrier: bool,
        dispatches: bool,
    ) {
        self.lone_waits.start_packet(turn, has_barrier, dispatches);
    }

    /// Takes a dispatch packet's launch into the pipe. Firmware has overwritten the registers for it.
    pub(super) fn follow(&mut self, launch: Arc<Launch>) {
        self.registers = ShaderRegisters::default();
        self.pipe.push_back(InPipe::Launch(launch));
    }

    fn fetch(&self, turn: &mut Turn<'_>, dwords: &mut [u32]) -> Step {
        match self.indirect {
            Some(indirect) => turn.port.read(Route::Fetch, indirect.address, dwords.as_mut_bytes()),
            None => turn.ring.peek(&mut turn.port, dwords),
        }
    }

    fn consume(&mut self, turn: &mut Turn<'_>, dwords: u64) {
        self.guard =
            self.guard.filter(|guard| guard.1 > dwords).map(|(xccs, left)| (xccs, left - dwords));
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
        self.xccs = self.guard.map_or(turn.queue.xccs(), |(xccs, _)| xccs);
        turn.port.act_on(self.xccs);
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
        } else if self.guard.is_some_and(|(_, left)| left < length) {
            return bad_packet("the dwords that PRED_EXEC guards end inside this packet");
        }
        if opcode == layout::indirect_buffer::OPCODE && length == COND_INDIRECT_BUFFER_DWORDS {
            return only_in_indirect_buffers("COND_INDIRECT_BUFFER", place);
        }
        buffer.resize(length as usize, 0);
        self.fetch(turn, buffer)?;
        let decoded =
            Packet::decode(target, buffer).or_else(|error| bad_packet(error.to_string()))?;
        let packet = decoded.packet;
        if turn.port.gpus.reports.is_tracing() && !self.is_retry {
            turn.trace(&decoded);
        }
        self.is_retry = !self.is_ready(turn, &packet)?;
        if self.is_retry {
            return Ok(Pace::Blocked);
        }
        self.consume(turn, length);
        turn.done.packets += 1;
        self.lone_waits.observe(turn, &packet);
        self.execute(turn, packet, place).map(|()| Pace::Going)
    }

    /// Does the part of a packet that may have to be tried again.
    fn is_ready(&mut self, turn: &mut Turn<'_>, packet: &Packet<'_>) -> Step<bool> {
        match packet {
            Packet::WaitRegMem(wait) => {
                let is_own = |&(address, value): &(u64, u64)| {
                    address == wait.address.get() && value & wait.mask == wait.reference
                };
                let is_over = self.data.wait(turn, wait)?;
                if self.own_fences.iter().any(is_own) {
                    turn.pass_barrier();
                } else if wait.control.mem_space() == layout::wait_reg_mem::MemSpace::MEMORY_SPACE {
                    turn.advance_horizon();
                }
                Ok(is_over)
            }
            Packet::AtomicMem(atomic) => {
                self.data.atomic(turn, atomic).inspect(|_| turn.advance_horizon())
            }
            Packet::EventWrite(event)
                if event.control.event_type() == EventType::CS_PARTIAL_FLUSH =>
            {
                if event.control.event_index() != event_write::EventIndex::CS_PARTIAL_FLUSH {
                    return bad_packet("CS_PARTIAL_FLUSH needs event index 4");
                }
                xccs::check_covers_launches(turn);
                turn.pass_barrier();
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
            Packet::SetShReg(set) => self.registers.set(self.xccs, set.register(), set.values)?,
            Packet::SetUconfigReg(set) => {
                return not_modelled(format!("the register {:#x}", set.register()));
            }
            Packet::DispatchDirect(packet) => {
                if let Some(request) = self.registers.request(turn, &packet)? {
                    xccs::check_dispatch(
                        turn,
                        PgmRsrc2::from(request.registers.rsrc2).scratch_en(),
                    );
                    let launch = dispatch::start(turn, &mut self.kernels, request)?;
                    self.pipe.extend(launch.map(InPipe::Launch));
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
                self.own_fences.rotate_right(1);
                self.own_fences[0] = (packet.address.get(), packet.data);
                let ends_submission = self.is_at_end_of_submission(turn)?;
                self.pipe.push_back(InPipe::Release(Release::new(turn, packet, ends_submission)?));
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
                } else if self.xccs != turn.queue.xccs()
                    && self.skipping > self.guard.map_or(0, |(_, left)| left)
                {
                    return not_modelled("a COND_EXEC that skips past the end of its PRED_EXEC");
                }
            }
            Packet::IndirectBuffer(_) if self.xccs != turn.queue.xccs() => {
                return not_modelled("an INDIRECT_BUFFER that only some XCCs follow");
            }
            Packet::IndirectBuffer(buffer) => self.enter(&buffer)?,
            Packet::PredExec(packet) if turn.queue.is_aql() => {
                let (dwords, xccs) =
                    (packet.control.exec_count().into(), xccs::selected(turn, &packet));
                if self.indirect.is_some_and(|rest| rest.dwords < dwords) {
                    return bad_packet(
                        "the dwords to guard reach past the end of the indirect buffer",
                    );
                } else if self.guard.is_some() {
                    return not_modelled("a PRED_EXEC inside another");
                } else if xccs.is_empty() {
                    self.skipping = dwords;
                } else if dwords > 0 {
                    self.guard = Some((xccs, dwords));
                }
            }
            Packet::PredExec(_) => return only_in_indirect_buffers("PRED_EXEC", place),
            _ if place.name == "a packet" => return bad_packet("no packet has this opcode"),
            other => return not_modelled(format!("the packet {}", other.name())),
        }
        Ok(())
    }

    pub(super) fn enter(&mut self, buffer: &IndirectBuffer) -> Step {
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

    /// Whether nothing follows but waits, and releases that only interrupt. They may wake a sleeper,
    /// but a host that spins has its news before.
    fn is_at_end_of_submission(&self, turn: &mut Turn<'_>) -> Step<bool> {
        let in_buffer = self.indirect.map_or(0, |rest| rest.dwords);
        let (rest, beyond) = match in_buffer > 0 || turn.queue.is_aql() {
            true => (in_buffer, turn.ring.pending()),
            false => (turn.ring.pending(), 0),
        };
        if beyond > 0 || rest > MAX_EPILOGUE_DWORDS {
            return Ok(false);
        }
        let mut dwords = vec![0; rest as usize];
        match self.indirect.filter(|_| in_buffer > 0) {
            Some(rest) => turn.port.read(Route::Unwatched, rest.address, dwords.as_mut_bytes())?,
            None => turn.ring.peek(&mut turn.port, &mut dwords)?,
        }
        let device = turn.port.device;
        Ok(Decoder::new(device.node.target, &dwords).all(|decoded| {
            match decoded.map(|it| it.packet) {
                Ok(Packet::ReleaseMem(release)) => {
                    !CacheActions::from_release(device, release.event).writes_back()
                }
                Ok(
                    Packet::Nop(_)
                    | Packet::WaitRegMem(_)
                    | Packet::CondExec(_)
                    | Packet::PredExec(_),
                ) => true,
                _ => false,
            }
        }))
    }
}

fn only_in_indirect_buffers<T>(name: &str, place: Place) -> Step<T> {
    match place.indirect {
        Some(_) => not_modelled(format!("the packet {name}")),
        None => bad_packet(format!("{name} works only inside an indirect buffer")),
    }
}
