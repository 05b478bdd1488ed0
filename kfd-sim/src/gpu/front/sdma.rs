//! The SDMA engine. It does one packet after the other, each to its end.

use kfd_pm4::GcrControl;
use kfd_sdma::layout::{self, *};
use zerocopy::{FromBytes, IntoBytes};

use super::rectangle::Rectangle;
use crate::Cause;
use crate::gpu::cache_actions::CacheActions;
use crate::gpu::port::Route;
use crate::gpu::queue::{Pace, Place, Turn};
use crate::gpu::transfer::{Atomic, Source, Transfer, aligned, holds};
use crate::gpu::{Step, bad_packet, not_modelled};
use crate::memory::Domain;

/// Enough of any packet to tell its length.
const START_DWORDS: usize = 8;

/// The retry count that means "for ever".
const RETRY_FOR_EVER: u32 = 0xfff;

/// The values of a fill's size field.
const FILL_BYTES: u32 = 0;
const FILL_DWORDS: u32 = 2;

/// GCR_REQ's sub-operation in the kernel is 0, and in ROCr this.
const GCR_USER_SUB_OP: u32 = 1;

#[derive(Debug, Default)]
pub(in crate::gpu) struct SdmaEngine {
    number: u32,
    transfer: Option<(Transfer, Place)>,
    /// The rows that follow the transfer.
    rectangle: Option<Rectangle>,
    /// The packet at hand was tried before, and has been traced.
    is_retry: bool,
    /// A poll of memory that may have ended too soon, unless the next packet repeats it.
    lone_poll: Option<Vec<u32>>,
    buffer: Vec<u32>,
}

fn join(lo: u32, hi: u32) -> u64 {
    u64::from(hi) << 32 | u64::from(lo)
}

/// The layout at the start of `dwords`. Missing dwords read as 0.
fn read<L: FromBytes + IntoBytes>(dwords: &[u32]) -> L {
    let mut layout = L::new_zeroed();
    let len = size_of::<L>().min(size_of_val(dwords));
    layout.as_mut_bytes()[..len].copy_from_slice(&dwords.as_bytes()[..len]);
    layout
}

/// The length in dwords of the packet that `start` begins.
fn length(start: &[u32]) -> Step<u64> {
    let opcode: Opcode = read(start);
    let (fixed_bytes, payload) = match (opcode.op(), opcode.sub_op()) {
        (nop::OP, _) => (size_of::<nop::Layout>(), nop::COUNT.get(opcode.into())),
        (copy_linear::OP, copy_linear::SUB_OP) => (size_of::<copy_linear::Layout>(), 0),
        (copy_linear_subwin::OP, copy_linear_subwin::SUB_OP) => {
            (size_of::<copy_linear_subwin::Layout>(), 0)
        }
        (write_untiled::OP, write_untiled::SUB_OP) => (
            size_of::<write_untiled::Layout>(),
            read::<write_untiled::Layout>(start).parameter.count() + 1,
        ),
        (constant_fill::OP, constant_fill::SUB_OP) => (size_of::<constant_fill::Layout>(), 0),
        (fence::OP, fence::SUB_OP) => (size_of::<fence::Layout>(), 0),
        (trap::OP, trap::SUB_OP) => (size_of::<trap::Layout>(), 0),
        (poll_regmem::OP, poll_regmem::SUB_OP) => (size_of::<poll_regmem::Layout>(), 0),
        (atomic::OP, atomic::SUB_OP) => (size_of::<atomic::Layout>(), 0),
        (timestamp_get_global::OP, timestamp_get_global::SUB_OP) => {
            (size_of::<timestamp_get_global::Layout>(), 0)
        }
        (gcr_req::OP, gcr_req::SUB_OP | GCR_USER_SUB_OP) => (size_of::<gcr_req::Layout>(), 0),
        (op, sub_op) => match name(op) {
            Some(name) => {
                return not_modelled(format!("the SDMA packet {name} with sub-operation {sub_op}"));
            }
            None => return bad_packet(format!("no SDMA packet has the operation {op}")),
        },
    };
    Ok(fixed_bytes as u64 / 4 + u64::from(payload))
}

fn name(op: u32) -> Option<&'static str> {
    layout::OPS.iter().find(|(known, _)| *known == op).map(|(_, name)| *name)
}

impl SdmaEngine {
    pub(in crate::gpu) fn new(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    pub(in crate::gpu) fn step(&mut self, turn: &mut Turn<'_>) -> Step<Pace> {
        if let Some((transfer, place)) = &mut self.transfer {
            turn.place = Some(*place);
            turn.done.sdma_bytes += transfer.step(&mut turn.port)?;
            if transfer.remaining > 0 {
                return Ok(Pace::Tired);
            } else if let Some(rectangle) = &mut self.rectangle
                && let Some((source, destination)) = rectangle.next_row()
            {
                (transfer.source, transfer.destination) = (Source::Memory(source), destination);
                transfer.remaining = rectangle.row_bytes;
                return Ok(Pace::Going);
            }
            turn.port.device.races.end(&transfer.work);
            (self.transfer, self.rectangle) = (None, None);
            return Ok(Pace::Going);
        }
        if turn.ring.pending() == 0 {
            return Ok(Pace::Blocked);
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        let pace = self.next_packet(turn, &mut buffer);
        self.buffer = buffer;
        pace
    }

    fn next_packet(&mut self, turn: &mut Turn<'_>, buffer: &mut Vec<u32>) -> Step<Pace> {
        let available = turn.ring.pending();
        let mut place = Place { name: "a packet", ring_offset: turn.ring.offset(), indirect: None };
        turn.place = Some(place);
        turn.port.act_for(None);
        buffer.resize(available.min(START_DWORDS as u64) as usize, 0);
        turn.ring.peek(&mut turn.port, buffer)?;
        let op = read::<Opcode>(buffer).op();
        place.name = name(op).unwrap_or(place.name);
        turn.place = Some(place);
        let length = length(buffer)?;
        if length > available {
            turn.ring.cut_short(&mut turn.port, length);
            return Ok(Pace::Blocked);
        } else if length > turn.ring.until_wrap() {
            turn.port.hazard(
                Cause::RingPadding,
                "the packet crosses the end of the ring; pad to the end with NOPs",
            );
        }
        if length > buffer.len() as u64 {
            buffer.resize(length as usize, 0);
            turn.ring.peek(&mut turn.port, buffer)?;
        }
        buffer.truncate(length as usize);
        // Single dwords of padding would drown everything else.
        if turn.port.gpus.reports.is_tracing() && !self.is_retry && length > 1 {
            trace(turn, buffer);
        }
        if !self.is_retry {
            self.check_poll_is_repeated(turn, op, buffer);
        }
        if !turn.raise_hazards() {
            return Ok(Pace::Blocked);
        }
        self.is_retry = match op {
            poll_regmem::OP => !poll(turn, &read(buffer))?,
            atomic::OP => !perform_atomic(turn, &read(buffer))?,
            _ => false,
        };
        if self.is_retry {
            return Ok(Pace::Blocked);
        }
        turn.consume(length);
        turn.done.packets += 1;
        self.execute(turn, op, buffer, place).map(|()| Pace::Going)
    }

    /// ROCr's `BlitSdma::SubmitCommand` trusts no single poll on gfx900 to gfx90c, gfx90a apart.
    fn check_poll_is_repeated(&mut self, turn: &mut Turn<'_>, op: u32, dwords: &[u32]) {
        match self.lone_poll.take() {
            Some(poll) if poll == dwords => return,
            Some(_) => turn.port.hazard(
                Cause::UnreliablePacket,
                "the poll before this packet can end too soon on this chip; send it twice",
            ),
            None => {}
        }
        if op == poll_regmem::OP
            && turn.port.device.node.chip.sdma < (4, 4, 0)
            && read::<poll_regmem::Layout>(dwords).header.mem_poll()
        {
            self.lone_poll = Some(dwords.to_vec());
        }
    }

    /// AMD keeps gfx90a's SDMA0 for uploads, over a RAS problem (ROCr's `DmaCopyOnEngine`).
    fn check_direction(&self, turn: &mut Turn<'_>, source: u64, destination: u64) -> Step {
        let node = &turn.port.device.node;
        if node.chip.gc != (9, 4, 2) || self.number != 0 {
            return Ok(());
        }
        let from = turn.port.mapping(source, "a read of")?.memory.domain();
        let to = turn.port.mapping(destination, "a write to")?.memory.domain();
        if from != Domain::System || matches!(to, Domain::Vram(owner) if owner != node.index) {
            turn.port.hazard(
                Cause::WrongSdmaEngine,
                "gfx90a's SDMA0 is only for copies from the host to this GPU; make the queue on engine 1",
            );
        }
        Ok(())
    }

    fn execute(&mut self, turn: &mut Turn<'_>, op: u32, dwords: &[u32], place: Place) -> Step {
        let (gpus, device) = (turn.port.gpus, turn.port.device);
        let begin =
            |name: &str| device.races.begin(turn.queue.id, format!("an SDMA {name}").into());
        match op {
            copy_linear::OP | constant_fill::OP => {
                let work = begin(place.name);
                let (source, destination, remaining) = match op {
                    copy_linear::OP
                        if read::<Opcode>(dwords).sub_op() == copy_linear_subwin::SUB_OP =>
                    {
                        let rectangle =
                            self.rectangle.insert(Rectangle::new(device.node.chip, &read(dwords))?);
                        let (source, destination) = rectangle.next_row().unwrap_or_default();
                        (Source::Memory(source), destination, rectangle.row_bytes)
                    }
                    copy_linear::OP => copy(turn, &read(dwords))?,
                    _ => fill(turn, &read(dwords))?,
                };
                if let Source::Memory(source) = source {
                    self.check_direction(turn, source, destination)?;
                }
                self.transfer = Some((
                    Transfer { work, route: Route::Sdma, source, destination, remaining },
                    place,
                ));
            }
            write_untiled::OP => {
                let packet: write_untiled::Layout = read(dwords);
                let address = aligned("the destination", join(packet.dst_lo, packet.dst_hi), 4)?;
                let work = begin(place.name);
                turn.publish()?;
                turn.port.act_for(Some(&work));
                turn.port.write(
                    Route::Sdma,
                    address,
                    &dwords.as_bytes()[size_of_val(&packet)..],
                )?;
                device.races.end(&work);
            }
            fence::OP => {
                let packet: fence::Layout = read(dwords);
                let address =
                    aligned("the fence's address", join(packet.address_lo, packet.address_hi), 4)?;
                turn.publish()?;
                turn.port.write_word(Route::SdmaSignal, address, 4, packet.data.into())?;
            }
            timestamp_get_global::OP => {
                let packet: timestamp_get_global::Layout = read(dwords);
                let address = aligned(
                    "the timestamp's address",
                    join(packet.address_lo, packet.address_hi),
                    8,
                )?;
                turn.port.write_word(Route::SdmaSignal, address, 8, gpus.clock())?;
            }
            trap::OP => {
                turn.publish()?;
                gpus.host.interrupt(trap::INT_CONTEXT.get(read::<trap::Layout>(dwords).context));
            }
            gcr_req::OP if device.node.chip.is_gfx9() => {
                return bad_packet("SDMA has GCR_REQ only from GFX10 on");
            }
            gcr_req::OP => {
                let gcr_req::Layout { payload1, payload2, payload3, payload4, .. } = read(dwords);
                let control = GcrControl::from(
                    payload3.gcr_control_18_16() << 16 | payload2.gcr_control_15_0(),
                );
                let base = join(payload1.base_va_31_7() << 7, payload2.base_va_47_32());
                // The limit names the last line, not the one after it.
                let limit = join(payload3.limit_va_31_7() << 7, payload4.limit_va_47_32());
                CacheActions::from_gcr(device, control, base..limit + 128).apply(turn);
            }
            _ => {}
        }
        Ok(())
    }
}

fn trace(turn: &Turn<'_>, dwords: &[u32]) {
    match kfd_sdma::Decoder::new(turn.port.device.node.target, dwords).next() {
        Some(Ok(packet)) => turn.trace(&packet),
        _ => turn.trace(&format_args!("{dwords:x?}")),
    }
}

/// The count field's value, which has 22 bits unless every source agrees on 30.
fn count(turn: &mut Turn<'_>, dword: u32) -> u64 {
    let sdma = turn.port.device.node.chip.sdma;
    let count = copy_linear::COUNT.get(dword);
    if count > copy_linear::COUNT_BEFORE_V6.max() && sdma < (5, 2, 0) && sdma != (4, 4, 0) {
        turn.port.hazard(
            Cause::UnreliablePacket,
            format!("the count {count:#x} does not fit this chip's 22 bits; split the packet"),
        );
    }
    count.into()
}

fn copy(turn: &mut Turn<'_>, packet: &copy_linear::Layout) -> Step<(Source, u64, u64)> {
    let (header, parameter) = (packet.header, packet.parameter);
    if header.encrypt()
        || header.tmz()
        || header.backwards()
        || header.broadcast()
        || parameter.src_sw() | parameter.dst_sw() != 0
    {
        return not_modelled("an encrypted, backward, broadcast or byte-swapping copy");
    }
    let source = Source::Memory(join(packet.src_lo, packet.src_hi));
    Ok((source, join(packet.dst_lo, packet.dst_hi), count(turn, packet.count) + 1))
}

fn fill(turn: &mut Turn<'_>, packet: &constant_fill::Layout) -> Step<(Source, u64, u64)> {
    let (destination, count) = (join(packet.dst_lo, packet.dst_hi), count(turn, packet.count));
    match packet.header.fillsize() {
        FILL_BYTES => Ok((Source::Pattern([packet.data as u8; 4]), destination, count + 1)),
        FILL_DWORDS => {
            if count % 4 != 0 && turn.port.device.node.chip.is_gfx12() {
                turn.port.hazard(
                    Cause::UnreliablePacket,
                    "GFX12 overruns a dword fill whose count is bytes - 1; store bytes - 4",
                );
            }
            let destination = aligned("the destination", destination, 4)?;
            Ok((Source::Pattern(packet.data.to_le_bytes()), destination, count / 4 * 4 + 4))
        }
        other => bad_packet(format!("the fill size {other} is reserved")),
    }
}

fn poll(turn: &mut Turn<'_>, packet: &poll_regmem::Layout) -> Step<bool> {
    let header = packet.header;
    if !header.mem_poll() {
        // The kernel sets a bit in the header. ROCr's form has only the top bit of the third dword.
        if !header.hdp_flush() && (packet.address_lo, packet.address_hi) != (0, 1 << 31) {
            return not_modelled(format!(
                "a poll of the register at byte {:#x}",
                packet.address_lo
            ));
        }
        turn.port.device.hdp.flush();
        return Ok(true);
    }
    if packet.poll.retry_count() != RETRY_FOR_EVER {
        turn.port
            .hazard(Cause::UnreliablePacket, "a poll gives up unless its retry count is 0xfff");
    }
    let address = aligned("the polled address", join(packet.address_lo, packet.address_hi), 4)?;
    let value = turn.port.read_word(Route::SdmaSignal, address, 4)?;
    holds(header.func(), value & u64::from(packet.mask), packet.reference.into())
}

/// Returns `false` if a looping compare-and-swap has to go round again.
fn perform_atomic(turn: &mut Turn<'_>, packet: &atomic::Layout) -> Step<bool> {
    let atomic = Atomic {
        op: packet.header.atomic_op(),
        address: join(packet.address_lo, packet.address_hi),
        operand: join(packet.src_lo, packet.src_hi),
        expected: join(packet.cmp_lo, packet.cmp_hi),
    };
    turn.publish()?;
    let (_, has_failed) = atomic.perform(&mut turn.port, Route::SdmaSignal)?;
    Ok(!(has_failed && packet.header.looped()))
}
