//! One conversation with one wave.
//!
//! Each side has a flag that only it writes. The server's turn is while the two differ, and a side
//! hands the packets over by flipping its own.

use alloc::{collections::BTreeMap, rc::Rc, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering};
use core::{cell::Cell, cell::RefCell, fmt, future::poll_fn, task::Poll};

use super::layout::{Layout, PACKET_WORDS, Protocol};
use crate::{Error, memory};

const PACKET_BYTES: usize = 4 * PACKET_WORDS;
/// A blob's first packet starts with its length.
const LENGTH_BYTES: usize = 8;

/// LLVM 22's `ftell` sends the opcode of `fseek`, and leaves the packet's third word, where `whence`
/// would be, as it finds it. The server keeps a value there that no `fseek` would send.
fn mark_whence_unset(packet: &[AtomicU32]) {
    memory::write_u64(&packet[4..], u64::from_le_bytes(*b"no seek!"));
}

/// The words in which `fseek` sends its offset and `whence`.
fn seek_words(packet: &[AtomicU32]) -> [u64; 2] {
    [2, 4].map(|at| memory::read_u64(&packet[at..]))
}

/// What one lane sends or receives in one turn.
pub type Packet = [u64; 8];

/// The shared block, and what the server knows of it that the device cannot overwrite.
pub(super) struct Channel<'m> {
    words: &'m [AtomicU32],
    layout: Layout,
    server_flags: Vec<Cell<bool>>,
    /// Whether a turn has ended since this was last cleared.
    pub(super) worked: Cell<bool>,
    held_bytes: Cell<usize>,
    pub(super) data_limit: Cell<usize>,
    /// For each packet, by address, whose mark lies under data that reads as a `whence`: that data.
    false_seeks: RefCell<BTreeMap<usize, [u64; 2]>>,
}

impl<'m> Channel<'m> {
    pub(super) fn new(layout: Layout, words: &'m [AtomicU32], data_limit: usize) -> Self {
        words[layout.packets(0).start..].chunks(PACKET_WORDS).for_each(mark_whence_unset);
        Self {
            words,
            layout,
            server_flags: alloc::vec![Cell::new(false); layout.ports],
            worked: Cell::new(false),
            held_bytes: Cell::new(0),
            data_limit: Cell::new(data_limit),
            false_seeks: RefCell::default(),
        }
    }

    fn mark(&self, packet: &[AtomicU32]) {
        mark_whence_unset(packet);
        self.false_seeks.borrow_mut().remove(&packet.as_ptr().addr());
    }

    fn note_data(&self, packet: &[AtomicU32]) {
        let left = seek_words(packet);
        if self.layout.protocol == Protocol::Llvm22 && i16::try_from(left[1] as i64).is_ok() {
            self.false_seeks.borrow_mut().insert(packet.as_ptr().addr(), left);
        }
    }

    pub(super) fn is_our_turn(&self, port: usize) -> bool {
        // Pairs with the client's release fence before it flips.
        let client_flag = self.words[self.layout.client_flag(port)].load(Ordering::Acquire) != 0;
        client_flag != self.server_flags[port].get()
    }

    fn end_turn(&self, port: usize) {
        let flag = !self.server_flags[port].get();
        self.server_flags[port].set(flag);
        // Pairs with the client's acquire fence after it sees the flip.
        self.words[self.layout.server_flag(port)].store(flag.into(), Ordering::Release);
        self.worked.set(true);
    }
}

/// A call under way. Every [`send`](Self::send) and [`receive`](Self::receive) must mirror the
/// device's opposite step, starting with a receive. Dropping the port ends the call.
///
/// Each list holds one item for each lane that takes part, lowest lane first.
pub struct Port<'m> {
    channel: Rc<Channel<'m>>,
    index: usize,
    opcode: u32,
    lane_mask: u64,
    /// The packets have been read, and the turn has not been handed back.
    has_received: bool,
    held_bytes: usize,
}

impl<'m> Port<'m> {
    /// Takes up the call that waits on port `index`.
    pub(super) fn accept(channel: Rc<Channel<'m>>, index: usize) -> Result<Self, Error> {
        let header = &channel.words[channel.layout.header(index)..];
        let (lane_mask, opcode) = (memory::read_u64(header), header[2].load(Ordering::Relaxed));
        let lanes = channel.layout.lanes;
        if lane_mask.checked_ilog2().is_none_or(|highest| highest >= lanes) {
            return Err(Error::LaneMask { mask: lane_mask, lanes });
        }
        Ok(Self { channel, index, opcode, lane_mask, has_received: false, held_bytes: 0 })
    }

    /// What the wave asks for.
    pub fn opcode(&self) -> u32 {
        self.opcode
    }

    /// A bit for each lane that takes part.
    pub fn lane_mask(&self) -> u64 {
        self.lane_mask
    }

    /// How many lanes take part.
    pub fn lanes(&self) -> usize {
        self.lane_mask.count_ones() as usize
    }

    /// Waits for a packet from each lane.
    pub async fn receive(&mut self) -> Vec<Packet> {
        self.await_packets().await;
        let read =
            |words: &[AtomicU32]| core::array::from_fn(|at| memory::read_u64(&words[2 * at..]));
        self.packets().map(read).collect()
    }

    /// Sends a packet to each lane. Lanes beyond those given get zeros, and words beyond those
    /// given are unspecified.
    pub async fn send<const WORDS: usize>(
        &mut self,
        packets: impl IntoIterator<Item = [u64; WORDS]>,
    ) {
        const { assert!(WORDS <= 8, "a packet has eight words") };
        self.await_turn().await;
        let mut packets = packets.into_iter();
        for words in self.packets() {
            self.channel.mark(words);
            let values = packets.next().unwrap_or([0; WORDS]);
            words.chunks(2).zip(values).for_each(|(pair, value)| memory::write_u64(pair, value));
        }
        self.end_turn();
    }

    /// Receives a packet from each lane, and answers each with one word.
    pub async fn answer(&mut self, mut reply: impl FnMut(Packet) -> u64) {
        let requests = self.receive().await;
        self.send(requests.into_iter().map(|packet| [reply(packet)])).await;
    }

    /// Receives a run of bytes from each lane: the device's `send_n`.
    ///
    /// # Errors
    ///
    /// [`Error::TooMuchData`] if the lengths announced pass the server's data limit.
    pub async fn receive_blobs(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        self.await_packets().await;
        let length = |words| usize::try_from(memory::read_u64(words)).unwrap_or(usize::MAX);
        let lengths: Vec<usize> = self.packets().map(length).collect();
        lengths.iter().try_for_each(|&length| self.hold(length))?;

        let mut blobs = alloc::vec![Vec::new(); lengths.len()];
        let mut skip = LENGTH_BYTES;
        loop {
            for ((words, blob), length) in self.packets().zip(&mut blobs).zip(&lengths) {
                let start = blob.len();
                blob.resize(start + (length - start).min(PACKET_BYTES - skip), 0);
                memory::read_bytes(&words[skip / 4..], &mut blob[start..]);
            }
            if blobs.iter().map(Vec::len).eq(lengths.iter().copied()) {
                return Ok(blobs);
            }
            skip = 0;
            self.await_packets().await;
        }
    }

    /// Sends a run of bytes to each lane: the device's `recv_n`. Lanes beyond those given get none.
    pub async fn send_blobs(&mut self, blobs: &[impl AsRef<[u8]>]) {
        let mut unsent: Vec<&[u8]> = blobs.iter().map(AsRef::as_ref).collect();
        unsent.resize(self.lanes(), &[]);
        self.await_turn().await;
        for (words, blob) in self.packets().zip(&unsent) {
            memory::write_u64(words, blob.len() as u64);
        }
        let mut skip = LENGTH_BYTES;
        loop {
            for (words, blob) in self.packets().zip(&mut unsent) {
                let (piece, rest) = blob.split_at(blob.len().min(PACKET_BYTES - skip));
                self.channel.mark(words);
                memory::write_bytes(&words[skip / 4..], piece);
                self.channel.note_data(words);
                *blob = rest;
            }
            self.end_turn();
            if unsent.iter().all(|blob| blob.is_empty()) {
                return;
            }
            skip = 0;
            self.await_turn().await;
        }
    }

    /// Whether a lane's offset and `whence` equal the data that the server left in their place.
    pub(super) fn repeats_false_seek(&self) -> bool {
        let left = self.channel.false_seeks.borrow();
        self.packets().any(|words| left.get(&words.as_ptr().addr()) == Some(&seek_words(words)))
    }

    /// Counts `bytes` of host memory against the data limit until the call ends.
    pub(super) fn hold(&mut self, bytes: usize) -> Result<(), Error> {
        let (held, limit) = (self.channel.held_bytes.get(), self.data_limit());
        let total = held.checked_add(bytes).filter(|&total| total <= limit);
        self.channel.held_bytes.set(total.ok_or(Error::TooMuchData { limit })?);
        self.held_bytes += bytes;
        Ok(())
    }

    pub(super) fn data_limit(&self) -> usize {
        self.channel.data_limit.get()
    }

    fn packets(&self) -> impl Iterator<Item = &'m [AtomicU32]> + use<'m> {
        let (words, mask) = (self.channel.words, self.lane_mask);
        let lanes = words[self.channel.layout.packets(self.index)].chunks(PACKET_WORDS).enumerate();
        lanes.filter(move |(lane, _)| mask >> lane & 1 == 1).map(|(_, words)| words)
    }

    async fn await_packets(&mut self) {
        if self.has_received {
            self.end_turn();
        }
        self.await_turn().await;
        self.has_received = true;
    }

    async fn await_turn(&self) {
        // No waker is kept: the server polls every call under way.
        let ready = || self.channel.is_our_turn(self.index);
        poll_fn(|_| if ready() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    fn end_turn(&mut self) {
        self.channel.end_turn(self.index);
        self.has_received = false;
    }
}

impl Drop for Port<'_> {
    fn drop(&mut self) {
        if self.has_received {
            self.packets().for_each(|words| self.channel.mark(words));
            self.end_turn();
        }
        self.channel.held_bytes.set(self.channel.held_bytes.get() - self.held_bytes);
    }
}

impl fmt::Debug for Port<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port")
            .field("index", &self.index)
            .field("opcode", &format_args!("{:#x}", self.opcode))
            .field("lane_mask", &format_args!("{:#x}", self.lane_mask))
            .finish_non_exhaustive()
    }
}
