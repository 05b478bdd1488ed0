//! The host data path, where writes that reach a GPU's VRAM over PCIe wait for a flush.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use kfd_abi::ioctl::KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL;
use rangemap::RangeMap;

use crate::memory::Pages;
use crate::sync::lock;

const FLUSH_REGISTER: u64 = KFD_MMIO_REMAP_HDP_MEM_FLUSH_CNTL as u64;

/// What the flush register holds between two stores by the host, which is how they are noticed.
const IDLE: u32 = u32::MAX;

/// How many separate runs of peers' writes are remembered.
const MAX_RUNS: usize = 4096;

#[derive(Debug, Default)]
struct State {
    flushes: u64,
    /// The index of the peer that wrote each physical range since the last flush.
    peer_writes: RangeMap<u64, usize>,
}

#[derive(Debug)]
pub(crate) struct Hdp {
    /// The remapped page of flush registers.
    pub(crate) registers: Arc<Pages>,
    /// Spares the lock to the reads of a GPU that no peer has written to.
    has_peer_writes: AtomicBool,
    state: Mutex<State>,
}

impl Hdp {
    pub(crate) fn new(registers: Arc<Pages>) -> Self {
        registers.write(FLUSH_REGISTER, &IDLE.to_le_bytes());
        Self { registers, has_peer_writes: false.into(), state: Mutex::default() }
    }

    /// Runs `action` once any flush that the host has asked for is done.
    fn settled<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        if self.registers.update(FLUSH_REGISTER, 4, &|_| IDLE.into()) != IDLE.into() {
            self.drain(&mut state);
        }
        action(&mut state)
    }

    fn drain(&self, state: &mut State) {
        state.flushes += 1;
        state.peer_writes.clear();
        self.has_peer_writes.store(false, SeqCst);
    }

    /// A number that grows whenever there has been a flush since the last call.
    pub(crate) fn flushes(&self) -> u64 {
        self.settled(|state| state.flushes)
    }

    pub(crate) fn flush(&self) {
        self.settled(|state| self.drain(state));
    }

    /// Flushes if a GPU's write that starts at `physical` was to the flush register.
    pub(crate) fn note_register_write(&self, physical: u64) {
        if physical == self.registers.offset + FLUSH_REGISTER {
            self.flush();
        }
    }

    /// Notes that a non-empty physical range has arrived from the GPU `peer`.
    pub(crate) fn note_peer_write(&self, range: Range<u64>, peer: usize) {
        self.settled(|state| {
            if state.peer_writes.len() < MAX_RUNS {
                state.peer_writes.insert(range, peer);
                self.has_peer_writes.store(true, SeqCst);
            }
        });
    }

    #[inline]
    pub(crate) fn has_peer_writes(&self) -> bool {
        self.has_peer_writes.load(SeqCst)
    }

    /// The first byte of a physical range that no flush has followed, and the peer that wrote it.
    pub(crate) fn unflushed(&self, range: &Range<u64>) -> Option<(u64, usize)> {
        if !self.has_peer_writes() {
            return None;
        }
        self.settled(|state| {
            let (run, &peer) = state.peer_writes.overlapping(range).next()?;
            Some((run.start.max(range.start), peer))
        })
    }
}
