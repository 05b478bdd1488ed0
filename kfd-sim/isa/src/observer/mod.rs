//! What a checker or profiler is shown of a running workgroup.

pub(crate) mod sweep;

pub use sweep::{Piece, Sweep};

use crate::memory::{BusError, Scope, Segment};
use crate::report::{Origin, Site};

/// The size of a [`Line`].
pub const LINE_BYTES: u64 = 64;

/// What is checked while a dispatch runs. Any of the first four takes a look at every instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    /// A register must not be used before the wait for its load.
    pub waits: bool,
    /// Bytes that the observer calls [`Blank`](crate::Blank) are followed until they are used.
    pub blanks: bool,
    /// The observer hears of each [`Synchronisation`].
    pub ordering: bool,
    /// The observer hears of each instruction.
    pub counts: bool,
    /// The kernel is a `memcpy`, so moving unwritten bytes is no use of them.
    pub only_copies: bool,
    /// The LDS that the launch asked for, which the registers round up.
    pub lds_bytes: Option<u32>,
    /// The scratch that it asked for each lane, likewise.
    pub stack_bytes: Option<u32>,
}

impl Checks {
    pub(crate) fn need_steps(self) -> bool {
        self.waits || self.blanks || self.ordering || self.counts
    }
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Reads.
    Load,
    /// Reads in a loop that does nothing else. Only an atomic or volatile load stays in such a loop.
    Poll,
    /// Writes.
    Store,
    /// An atomic that computes from the old value.
    Update,
    /// An atomic swap or compare-and-swap.
    Exchange,
}

impl Verb {
    /// Whether memory may change.
    pub fn writes(self) -> bool {
        !matches!(self, Self::Load | Self::Poll)
    }
}

/// The bytes that an access touches of one aligned piece of [`LINE_BYTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// The piece's first byte.
    pub address: u64,
    /// A bit for each byte.
    pub bytes: u64,
    /// If consecutive lanes touch them in order: one of those, and the offset at which it starts.
    pub first_lane: Option<(u8, i8)>,
}

impl Line {
    /// A lane that touches the byte at `offset`, where each has `width` bytes.
    pub fn lane_at(self, offset: u32, width: u32) -> Option<u32> {
        let (lane, start) = self.first_lane?;
        Some(u32::from(lane) + offset.checked_add_signed((-start).into())? / width)
    }
}

/// An instruction's access to one segment. A scalar one has lane 0 alone.
#[derive(Clone, Copy, Debug)]
pub struct Lanes<'a> {
    /// Where it goes.
    pub segment: Segment,
    /// What it does.
    pub verb: Verb,
    /// Its cache policy.
    pub scope: Scope,
    /// It goes through the scalar cache.
    pub is_scalar: bool,
    /// It is an atomic that gives the wave the old values.
    pub returns: bool,
    /// The lanes that take part.
    pub active: u64,
    /// How many bytes each one touches.
    pub bytes: usize,
    /// Each lane's address. Those of other lanes mean nothing.
    pub addresses: &'a [u64],
    /// The same bytes by line. A line may come more than once.
    pub lines: &'a [Line],
    /// What a store writes, lane after lane.
    pub stored: &'a [u8],
    /// None of that stems from blank bytes.
    pub is_defined: bool,
    /// The workgroup's LDS.
    pub lds: &'a [u8],
    pub(crate) origin: Origin<'a>,
}

impl Lanes<'_> {
    /// The instruction's address.
    pub fn pc(&self) -> u64 {
        self.origin.pc()
    }

    /// The wave's number in its workgroup.
    pub fn wave(&self) -> u32 {
        self.origin.wave
    }

    /// Each lane that takes part, with its address.
    pub fn each(&self) -> impl Iterator<Item = (usize, u64)> {
        crate::row::lanes_of(self.active).map(|lane| (lane, self.addresses[lane]))
    }

    /// The first lane that touches the byte at `address`.
    pub fn lane_at(&self, address: u64) -> Option<usize> {
        let touches = |&(_, start): &(_, u64)| address.wrapping_sub(start) < self.bytes as u64;
        self.each().find(touches).map(|(lane, _)| lane)
    }

    /// Who touches that byte. This formats text: call it only to report.
    pub fn site(&self, address: u64) -> Site {
        self.origin.site(self.lane_at(address).filter(|_| !self.is_scalar).map(|lane| lane as u32))
    }
}

/// A step in ordering a wave's accesses against those of others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Synchronisation {
    /// The wave signals its workgroup's barrier.
    Arrive,
    /// It makes no more accesses until it has got past that barrier.
    Wait,
    /// It ends, which counts as a signal.
    End,
    /// It has got past the barrier.
    Pass,
    /// It signals the global wave sync.
    ArriveGlobally,
    /// It has got past that.
    PassGlobally,
    /// It has waited for all of its stores and atomics to global memory.
    StoresDone,
    /// It writes L2 back for other XCCs.
    WriteBack,
    /// It invalidates all caches above L2, as an acquire at agent scope does.
    Invalidate,
}

/// Watches the workgroup that runs on a [`Bus`](crate::Bus).
pub trait Observer {
    /// An instruction is about to run by itself. `lanes` is EXEC. Without [`Checks::counts`], this
    /// comes only for those that may make an [`access`](Self::access).
    fn instruction(&mut self, pc: u64, mnemonic: &'static str, lanes: u64);

    /// A load has been done, or a write is about to be. Returns whether a load met [`Blank`](crate::Blank) bytes.
    ///
    /// # Errors
    ///
    /// [`BusError::Refused`] stops the workgroup.
    fn access(&mut self, lanes: &Lanes<'_>) -> Result<bool, BusError>;

    /// A wave is about to make these accesses: loads, or a store, of the dwords `stored` if it is to
    /// global memory. Returns whether they are in bounds and have been filed, with nothing to report
    /// and no [`Blank`](crate::Blank) byte. If not, each comes again as an [`access`](Self::access).
    fn admit(&mut self, wave: u32, sweeps: &[Sweep], stored: &[u32]) -> bool;

    /// A wave orders its accesses.
    fn synchronise(&mut self, wave: u32, step: Synchronisation);

    /// Which bytes of a line are blank, by cause: [`Blank::Unwritten`](crate::Blank::Unwritten), then [`Blank::Outside`](crate::Blank::Outside).
    fn blanks(&mut self, segment: Segment, line: u64) -> [u64; 2];

    /// Reads code that may never run, with no effect. Returns whether it could.
    fn peek(&mut self, address: u64, bytes: &mut [u8]) -> bool;
}

/// Lists the lines that the `active` lanes touch.
pub(crate) fn find_lines(addresses: &[u64], active: u64, bytes: usize, lines: &mut Vec<Line>) {
    lines.clear();
    let mut add = |first: usize, end: u64| {
        let origin = addresses[first];
        let mut start = origin;
        while start < end {
            let (offset, address) = (start % LINE_BYTES, start - start % LINE_BYTES);
            let count = (end - start).min(LINE_BYTES - offset);
            let touched = u64::MAX >> (64 - count) << offset;
            match lines.iter_mut().rev().take(4).find(|line| line.address == address) {
                Some(line) if touched & !line.bytes == 0 => {}
                Some(line) => (line.bytes, line.first_lane) = (line.bytes | touched, None),
                None => {
                    let before = (start - origin) as u32;
                    let (lanes, into) = (before / bytes as u32, before % bytes as u32);
                    let first_lane = Some((first as u8 + lanes as u8, offset as i8 - into as i8));
                    lines.push(Line { address, bytes: touched, first_lane });
                }
            }
            start += count;
        }
    };
    // The run of consecutive lanes so far: its first, the one that may come next, and its end.
    let (mut first, mut next, mut end) = (0, usize::MAX, 0);
    for lane in crate::row::lanes_of(active) {
        let address = addresses[lane];
        if lane != next || address != end {
            if address >= addresses[first] && address.saturating_add(bytes as u64) <= end {
                continue;
            }
            add(first, end);
            first = lane;
        }
        (next, end) = (lane + 1, address.saturating_add(bytes as u64));
    }
    add(first, end);
}
