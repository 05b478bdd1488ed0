//! The packet processor of an AQL queue.
//!
//! Packets start in order, and each completes as soon as its own work has: only the barrier bit
//! keeps two apart. Slots go back to the producers in order.

mod dispatch;
mod signal;
mod state;

pub(in crate::gpu) use state::{Notice, PacketError, QueueState};

use std::collections::VecDeque;
use std::sync::Arc;

use kfd_aql::layout::*;
use kfd_aql::{
    Barrier, BarrierValue, Decode, Describe, Dispatch, INVALID_HEADER, Other, PACKET_DWORDS,
    Packet, Scope,
};

use super::pm4::CommandProcessor;
use crate::Cause;
use crate::gpu::cache_actions::CacheActions;
use crate::gpu::dispatch::{bad_dispatch, start};
use crate::gpu::launch::Launch;
use crate::gpu::port::Route;
use crate::gpu::queue::{Pace, Place, Turn};
use crate::gpu::symbols::KernelCache;
use crate::gpu::{Step, bad_packet};
use dispatch::Checked;
use signal::Signal;

/// How many packets may be under way before the processor waits.
const MAX_IN_FLIGHT: usize = 128;

/// What stands between a packet that has started and its completion.
#[derive(Debug)]
enum Awaits {
    Nothing,
    Launch(Arc<Launch>),
    /// The rest of its PM4. The number counts what had entered the pipe before.
    Buffer(u64),
    /// That so many dispatches and releases have left the pipe.
    Pipe(u64),
}

#[derive(Debug)]
struct InFlight {
    /// `None` once it has completed.
    awaits: Option<Awaits>,
    release: Scope,
    signal: Option<Signal>,
    started: u64,
    slot: u64,
    place: Place,
}

/// The exchange with the runtime that holds up the next packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Scratch {
    #[default]
    Settled,
    Requested,
    /// It is lent to the last dispatch alone.
    Lent,
    Returned,
}

#[derive(Debug)]
pub(in crate::gpu) struct PacketProcessor {
    state: QueueState,
    /// Runs vendor packets' PM4. Every dispatch goes through its pipe.
    pm4: CommandProcessor,
    kernels: KernelCache,
    in_flight: VecDeque<InFlight>,
    scratch: Scratch,
    /// The packet at hand was tried before, and has been traced.
    is_retry: bool,
    /// It was written after the doorbell that covers it.
    was_unwritten: bool,
    traced_state: String,
}

impl PacketProcessor {
    pub(in crate::gpu) fn new(state: QueueState) -> Self {
        Self {
            state,
            pm4: CommandProcessor::default(),
            kernels: KernelCache::default(),
            in_flight: VecDeque::new(),
            scratch: Scratch::Settled,
            is_retry: false,
            was_unwritten: false,
            traced_state: String::new(),
        }
    }

    pub(in crate::gpu) fn step(&mut self, turn: &mut Turn<'_>) -> Step<Pace> {
        let pace = self.pm4.step(turn)?;
        if pace != Pace::Blocked {
            return Ok(pace);
        }
        turn.port.act_on(turn.queue.xccs());
        let has_moved = self.complete_one(turn)?
            || !self.pm4.is_in_buffer()
                && self.in_flight.len() < MAX_IN_FLIGHT
                && self.settle_scratch(turn)?
                && self.start_next(turn)?;
        Ok(if has_moved { Pace::Going } else { Pace::Blocked })
    }

    /// Returns whether any packet's work was over.
    fn complete_one(&mut self, turn: &mut Turn<'_>) -> Step<bool> {
        let (entered, left) = self.pm4.pipe_counts();
        if let Some(InFlight { awaits: Some(awaits), .. }) = self.in_flight.back_mut()
            && let Awaits::Buffer(before) = *awaits
            && !self.pm4.is_in_buffer()
        {
            *awaits = if entered > before { Awaits::Pipe(entered) } else { Awaits::Nothing };
        }
        let is_due = |packet: &&mut InFlight| match &packet.awaits {
            Some(Awaits::Nothing) => true,
            Some(Awaits::Launch(launch)) => launch.has_ended(),
            Some(Awaits::Pipe(count)) => left >= *count,
            Some(Awaits::Buffer(_)) | None => false,
        };
        let Some(packet) = self.in_flight.iter_mut().find(is_due) else { return Ok(false) };
        packet.awaits = None;
        let InFlight { release, signal, started, place, .. } = *packet;
        turn.place = Some(place);
        turn.port.act_for(None);
        CacheActions::from_release_scope(release).apply(turn);
        while let Some(&InFlight { awaits: None, slot, .. }) = self.in_flight.front() {
            turn.port.write_word(Route::Unwatched, slot, 2, INVALID_HEADER.into())?;
            turn.ring.give_back_slot();
            self.in_flight.pop_front();
        }
        turn.publish()?;
        if let Some(signal) = signal {
            let port = &mut turn.port;
            if self.state.read(port)?.queue_properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING != 0
            {
                signal.stamp(port, started, port.gpus.clock())?;
            }
            signal.change(port, &|value| value.wrapping_sub(1))?;
        }
        Ok(true)
    }

    /// Returns whether the queue may go on.
    fn settle_scratch(&mut self, turn: &mut Turn<'_>) -> Step<bool> {
        let port = &mut turn.port;
        let is_over = match self.scratch {
            Scratch::Settled => true,
            Scratch::Requested => match self.state.inactive_signal(port)? {
                Some(signal) => signal.value(port)? == 0,
                None => true,
            },
            Scratch::Lent if self.in_flight.is_empty() => {
                self.state.notify(port, Notice::ScratchIsFree)?;
                self.scratch = Scratch::Returned;
                false
            }
            Scratch::Lent => false,
            Scratch::Returned => !is_lent(&self.state.read(port)?),
        };
        if is_over {
            self.scratch = Scratch::Settled;
        }
        Ok(is_over)
    }

    /// Returns whether a packet started.
    fn start_next(&mut self, turn: &mut Turn<'_>) -> Step<bool> {
        let Some(slot) = turn.ring.next_slot() else { return Ok(false) };
        let mut place = Place { name: "a packet", ring_offset: turn.ring.offset(), indirect: None };
        turn.place = Some(place);
        turn.port.act_for(None);
        // A producer stores the header last, so the body is only read after it.
        if turn.port.read_word(Route::Fetch, slot, 1)? == INVALID_HEADER.into() {
            self.was_unwritten = true;
            return Ok(false);
        }
        let mut dwords = [0; PACKET_DWORDS];
        turn.ring.peek(&mut turn.port, &mut dwords)?;
        let decoded = Packet::decode(turn.port.device.node.target, &dwords)
            .or_else(|error| bad_packet(error.to_string()))?;
        let (packet, header) = (decoded.packet, decoded.packet.header());
        place.name = packet.name();
        turn.place = Some(place);
        if turn.port.gpus.reports.is_tracing() && !self.is_retry {
            turn.trace(&decoded);
        }
        self.is_retry = true;
        if header.barrier && !self.in_flight.is_empty() {
            return Ok(false);
        } else if header.acquire.max(header.release) == Scope::Reserved {
            return bad_packet("a fence's scope is 3, which is reserved");
        }
        if header.barrier {
            turn.pass_barrier();
        }
        self.pm4.start_packet(turn, header.barrier, matches!(packet, Packet::Dispatch(_)));
        let (signal, started) = (Signal::at(packet.completion().get())?, turn.port.gpus.clock());
        let acquire =
            |turn: &mut Turn<'_>| CacheActions::from_acquire_scope(header.acquire).apply(turn);
        let awaits = match &packet {
            Packet::Dispatch(packet) => self.dispatch(turn, packet, slot, acquire)?,
            Packet::Barrier(packet) => {
                is_open(turn, packet)?.then(|| acquire(turn)).map(|()| Awaits::Nothing)
            }
            Packet::BarrierValue(packet) => {
                holds(turn, packet)?.then(|| acquire(turn)).map(|()| Awaits::Nothing)
            }
            Packet::Pm4Buffer(packet) => {
                acquire(turn);
                self.pm4.enter(&packet.buffer)?;
                Some(Awaits::Buffer(self.pm4.pipe_counts().0))
            }
            Packet::Other(other) => return refuse(turn, other),
            _ => return bad_packet("no GPU runs this packet"),
        };
        if awaits.is_none() {
            return Ok(false);
        } else if std::mem::take(&mut self.was_unwritten)
            || matches!(packet, Packet::Barrier(_) | Packet::BarrierValue(_))
        {
            turn.advance_horizon();
        }
        self.in_flight.push_back(InFlight {
            awaits,
            release: header.release,
            signal,
            started,
            slot,
            place,
        });
        self.is_retry = false;
        turn.consume(PACKET_DWORDS as u64);
        turn.done.packets += 1;
        Ok(true)
    }

    /// `None` if the packet has to wait for scratch.
    fn dispatch(
        &mut self,
        turn: &mut Turn<'_>,
        packet: &Dispatch,
        slot: u64,
        acquire: impl FnOnce(&mut Turn<'_>),
    ) -> Step<Option<Awaits>> {
        let (checked, queue) = (Checked::new(turn, packet)?, self.state.read(&mut turn.port)?);
        if !checked.has_scratch_in(&queue) {
            // The runtime frees the old scratch, and finds this packet by the read index.
            if self.in_flight.is_empty() {
                let notice = Notice::NeedsScratch { wave32: checked.wave32 };
                if !self.state.notify(&mut turn.port, notice)? {
                    return bad_dispatch(format!(
                        "a thread needs {} bytes of scratch, scratch_wave64_lane_byte_size is {}, and the queue has no inactive signal to ask for more",
                        packet.private_bytes, queue.scratch_wave64_lane_byte_size
                    ));
                }
                self.scratch = Scratch::Requested;
            }
            return Ok(None);
        }
        let offset = queue.read_dispatch_id_field_base_byte_offset;
        if offset as usize != std::mem::offset_of!(amd_queue_t, read_dispatch_id) {
            turn.port.hazard(
                Cause::UnfitQueueBuffer,
                format!("read_dispatch_id_field_base_byte_offset is {offset}, so firmware cannot find the amd_queue_t around the read pointer"),
            );
        }
        if turn.port.gpus.reports.is_tracing() {
            let summary = state::summary(&queue);
            if summary != self.traced_state {
                turn.trace(&summary);
                self.traced_state = summary;
            }
        }
        acquire(turn);
        let index = turn.ring.position / PACKET_DWORDS as u64;
        let request = checked.request(turn, (self.state, &queue), slot, index)?;
        let launch = start(turn, &mut self.kernels, request)?;
        if packet.private_bytes > 0 && is_lent(&queue) {
            self.scratch = Scratch::Lent;
        }
        Ok(Some(launch.map_or(Awaits::Nothing, |launch| {
            self.pm4.follow(launch.clone());
            Awaits::Launch(launch)
        })))
    }
}

fn is_lent(queue: &amd_queue_t) -> bool {
    queue.queue_properties & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE != 0
}

/// As the HSA specification has it, a null signal satisfies BARRIER_AND and never BARRIER_OR.
fn is_open(turn: &mut Turn<'_>, packet: &Barrier) -> Step<bool> {
    for handle in packet.signals {
        if let Some(signal) = Signal::at(handle.get())?
            && (signal.value(&mut turn.port)? == 0) == packet.any
        {
            return Ok(packet.any);
        }
    }
    Ok(!packet.any)
}

fn holds(turn: &mut Turn<'_>, packet: &BarrierValue) -> Step<bool> {
    let Some(signal) = Signal::at(packet.signal.get())? else { return Ok(true) };
    let value = signal.value(&mut turn.port)? & packet.mask;
    packet.condition.holds(value, packet.value).map(Ok).unwrap_or_else(|| {
        turn.error = Some(PacketError::Vendor);
        bad_packet(format!("{:?} is no condition", packet.condition))
    })
}

fn refuse<T>(turn: &mut Turn<'_>, packet: &Other<'_>) -> Step<T> {
    let Some(format) = packet.vendor_format() else {
        return bad_packet(format!("a GPU runs no packet of type {}", packet.kind()));
    };
    turn.error = Some(PacketError::Vendor);
    bad_packet(match format {
        0 => "a header of 0 is a vendor packet of no format; fill the ring with INVALID headers first".into(),
        _ => format!("this is no vendor packet of format {format} that firmware knows"),
    })
}
