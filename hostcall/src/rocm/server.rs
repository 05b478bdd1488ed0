//! The host-call buffer: a stack of free packets, and one of packets that wait for the host.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{MAX_TEXT_BYTES, OutputStream};
use crate::printf::inline::{self, Slots};
use crate::{Error, Status};

// The block starts with these words.
const HEADERS: usize = 0;
const PAYLOADS: usize = 1;
const DOORBELL: usize = 2;
const FREE_STACK: usize = 3;
const READY_STACK: usize = 4;
const INDEX_MASK: usize = 5;
const FIRST_HEADER: usize = 8;

/// The next packet, the active lanes, and the service with the flags above it.
const HEADER_WORDS: usize = 3;
const WAITS_FOR_HOST: u64 = 1 << 32;
const LANE_WORDS: usize = 8;
/// Waves of 32 lanes have as many.
const PAYLOAD_WORDS: usize = 64 * LANE_WORDS;

const CALL: u32 = 1;
const PRINTF: u32 = 2;
const MEMORY: u32 = 3;

// The first word of each piece of a message.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

const MAX_HELD_BYTES: usize = 1 << 30;
/// What a message counts for, apart from its data.
const MESSAGE_BYTES: usize = 64;

/// What a [`Server`] needs of its embedder.
pub trait Handler {
    /// Takes the whole text of one `printf`.
    fn print(&mut self, stream: OutputStream, text: &[u8]);
    /// The device address of `bytes` new bytes that the running kernel can use; `None` if memory is
    /// short. It is a multiple of 4 KiB, and of 2 MiB if `bytes` is 2 MiB. `bytes` is not zero.
    fn allocate(&mut self, bytes: u64) -> Option<u64>;
    /// Releases a block, and returns whether `address` was that of a live one.
    fn free(&mut self, address: u64) -> bool;
}

/// Serves `hidden_hostcall_buffer`. It keeps no reference to its block, so each call takes that.
#[derive(Debug)]
pub struct Server {
    packets: usize,
    /// Those that have begun and not ended, by id.
    messages: BTreeMap<u64, Vec<u8>>,
    next_id: u64,
    held_bytes: usize,
}

impl Server {
    /// A server for so many waves at once. A wave that finds no packet corrupts the block, so count
    /// all that can be resident.
    pub fn new(waves: u32) -> Self {
        let packets = waves.max(2) as usize;
        Self { packets, messages: BTreeMap::new(), next_id: 0, held_bytes: 0 }
    }

    /// The length of its block.
    pub fn words(&self) -> usize {
        self.payload(self.packets)
    }

    pub(crate) fn header(&self, packet: usize) -> usize {
        FIRST_HEADER + packet * HEADER_WORDS
    }

    pub(crate) fn payload(&self, packet: usize) -> usize {
        self.header(self.packets).next_multiple_of(LANE_WORDS) + packet * PAYLOAD_WORDS
    }

    fn index_mask(&self) -> u64 {
        self.packets.next_power_of_two() as u64 - 1
    }

    fn check(&self, block: &[AtomicU64]) -> Result<(), Error> {
        let (given, needed) = (block.len(), self.words());
        if given < needed { Err(Error::BlockTooSmall { given, needed }) } else { Ok(()) }
    }

    /// Readies a block that the device sees at `address`. After each call, a wave adds to the
    /// `amd_signal_t` at `doorbell`.
    ///
    /// # Errors
    ///
    /// If the block has fewer than [`words`](Self::words).
    pub fn prepare(&self, block: &[AtomicU64], address: u64, doorbell: u64) -> Result<(), Error> {
        self.check(block)?;
        // A link has a tag above the index, so that one to packet 0 is not null.
        let mut link = 0;
        for packet in 0..self.packets {
            block[self.header(packet)].store(link, Relaxed);
            link = self.index_mask() + 1 + packet as u64;
        }
        let address_of = |word: usize| address + 8 * word as u64;
        block[HEADERS].store(address_of(self.header(0)), Relaxed);
        block[PAYLOADS].store(address_of(self.payload(0)), Relaxed);
        block[DOORBELL].store(doorbell, Relaxed);
        block[READY_STACK].store(0, Relaxed);
        block[INDEX_MASK].store(self.index_mask(), Relaxed);
        block[FREE_STACK].store(link, Release);
        Ok(())
    }

    /// Serves the calls that are waiting, oldest first. A wave goes on only once `handler` has
    /// returned for all of its lanes.
    ///
    /// # Errors
    ///
    /// If a call cannot be served. Its wave then waits for ever, so stop the kernel.
    pub fn poll(
        &mut self,
        block: &[AtomicU64],
        handler: &mut dyn Handler,
    ) -> Result<Status, Error> {
        self.check(block)?;
        if block[READY_STACK].load(Relaxed) == 0 {
            return Ok(Status::Idle);
        }
        let (mut link, mut ready) = (block[READY_STACK].swap(0, Acquire), Vec::new());
        while link != 0 {
            let packet = (link & self.index_mask()) as usize;
            if packet >= self.packets || ready.len() == self.packets {
                return Err(Error::CorruptCall { what: "a link between packets", value: link });
            }
            ready.push(packet);
            link = block[self.header(packet)].load(Relaxed);
        }
        for &packet in ready.iter().rev() {
            let header = &block[self.header(packet)..];
            let (lanes, call) = (header[1].load(Relaxed), header[2].load(Relaxed));
            if call & WAITS_FOR_HOST == 0 {
                return Err(Error::CorruptCall { what: "a packet's header", value: call });
            }
            let payload = block[self.payload(packet)..][..PAYLOAD_WORDS].chunks(LANE_WORDS);
            for (_, words) in payload.enumerate().filter(|(lane, _)| lanes >> lane & 1 != 0) {
                let request = core::array::from_fn(|index| words[index].load(Relaxed));
                words[0].store(self.serve(call as u32, request, handler)?, Relaxed);
            }
            header[2].store(call & !WAITS_FOR_HOST, Release);
        }
        Ok(Status::Busy)
    }

    fn serve(
        &mut self,
        service: u32,
        request: [u64; LANE_WORDS],
        handler: &mut dyn Handler,
    ) -> Result<u64, Error> {
        match (service, request) {
            (CALL, [address, ..]) => Err(Error::FunctionCall { address }),
            (PRINTF, [descriptor, ref data @ ..]) => self.append(descriptor, data, handler),
            (MEMORY, [0, 0, ..]) => Ok(0),
            (MEMORY, [0, bytes, ..]) => Ok(handler.allocate(bytes).unwrap_or(0)),
            (MEMORY, [address, ..]) if handler.free(address) => Ok(0),
            (MEMORY, [address, ..]) => Err(Error::InvalidFree { address }),
            (opcode, _) => Err(Error::UnknownOpcode { opcode }),
        }
    }

    /// Takes a piece of a message. The reply is the next piece's descriptor, or `printf`'s result.
    fn append(
        &mut self,
        descriptor: u64,
        data: &[u64; LANE_WORDS - 1],
        handler: &mut dyn Handler,
    ) -> Result<u64, Error> {
        let mut id = descriptor >> ID_SHIFT;
        if descriptor & BEGINS != 0 {
            (id, self.next_id) = (self.next_id, self.next_id + 1);
            self.messages.insert(id, Vec::new());
            self.held_bytes += MESSAGE_BYTES;
        }
        let unknown = Error::CorruptCall { what: "a message's id", value: id };
        let message = self.messages.get_mut(&id).ok_or(unknown)?;
        let data = &data[..(descriptor >> LENGTH_SHIFT & 7) as usize];
        message.extend(data.iter().flat_map(|word| word.to_le_bytes()));
        self.held_bytes += size_of_val(data);
        if self.held_bytes > MAX_HELD_BYTES {
            return Err(Error::TooMuchData { limit: MAX_HELD_BYTES });
        }
        if descriptor & ENDS == 0 {
            return Ok(id << ID_SHIFT | descriptor & !(u64::MAX << ID_SHIFT | BEGINS));
        }
        let message = self.messages.remove(&id).unwrap_or_default();
        self.held_bytes -= MESSAGE_BYTES + message.len();
        Ok(print(&message, handler).map_or(u64::MAX, |bytes| bytes as u64))
    }
}

/// A message has a control word, the format and the arguments.
fn print(message: &[u8], handler: &mut dyn Handler) -> Option<usize> {
    let mut slots = Slots(message);
    let control = slots.word().filter(|&control| control <= 1)?;
    let text = inline::render(slots.string()?, &mut slots, MAX_TEXT_BYTES)?;
    handler.print(OutputStream::of_control(control), &text);
    Some(text.len())
}
