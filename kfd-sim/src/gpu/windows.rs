//! Stretches of memory where no check has anything to do about an access, so that it is just a copy.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;

use kfd_sim_isa::{StoreWindow, Window};

use super::bus::ShaderBus;
use crate::hazards::Purpose;
use crate::memory::Mapping;

/// How many a turn remembers for each purpose.
const RECENT_WINDOWS: usize = 8;

/// Looking for one costs about as much as this many accesses without.
const MISSES_PER_SEARCH: u32 = 16;

struct Open {
    addresses: Range<u64>,
    /// Where the first of them is in the model's own memory, which the mapping keeps there.
    start: NonNull<u8>,
    mapping: Option<Arc<Mapping>>,
}

impl Default for Open {
    fn default() -> Self {
        Self { addresses: 0..0, start: NonNull::dangling(), mapping: None }
    }
}

impl Open {
    /// The rest of it. It holds `address`.
    #[inline(always)]
    fn rest_from(&self, address: u64) -> Window<'_> {
        let (before, rest) = (address - self.addresses.start, self.addresses.end - address);
        // SAFETY: the mapping keeps these bytes there while `self` is borrowed.
        unsafe { Window::new(self.start.add(before as usize), rest as usize) }
    }

    /// Bytes that it holds.
    #[inline(always)]
    fn for_store(&self, address: u64, len: u64) -> StoreWindow<'_> {
        fence(Release);
        // SAFETY: as above, and the model's own mapping is writable.
        unsafe {
            StoreWindow::new(
                self.start.add((address - self.addresses.start) as usize),
                len as usize,
            )
        }
    }

    #[inline(always)]
    fn holds(&self, address: u64, len: u64) -> bool {
        self.addresses.contains(&address) && len <= self.addresses.end - address
    }
}

#[derive(Default)]
pub(super) struct Windows {
    /// For each purpose, newest first.
    recent: [[Open; RECENT_WINDOWS]; 3],
    misses: [u32; 3],
    /// The counts of unmappings and of changes to the watched lines, when these were found.
    found_at: (u64, u64),
    /// The run of stores that the checks have yet to hear of, and the window that it is in.
    unsettled: Option<(Range<u64>, usize)>,
}

impl ShaderBus<'_> {
    #[inline(always)]
    pub(super) fn read_window(
        &mut self,
        purpose: Purpose,
        address: u64,
        len: u64,
    ) -> Option<Window<'_>> {
        match self.known_window(purpose, address, len) {
            Some(index) => Some(self.windows.recent[purpose as usize][index].rest_from(address)),
            None => self.new_read_window(purpose, address, len),
        }
    }

    /// Apart, so that the usual case has no registers to save.
    #[inline(never)]
    fn new_read_window(&mut self, purpose: Purpose, address: u64, len: u64) -> Option<Window<'_>> {
        self.open_window(purpose, address, len)?;
        Some(self.windows.recent[purpose as usize][0].rest_from(address))
    }

    /// Counts a vector store as done, if there is a window for it.
    #[inline(always)]
    pub(super) fn write_window(&mut self, address: u64, len: u64) -> Option<StoreWindow<'_>> {
        let may_go_on = self.are_windows_current();
        let stores = Purpose::Store as usize;
        match &mut self.windows.unsettled {
            Some((run, index))
                if may_go_on
                    && run.end == address
                    && self.windows.recent[stores][*index].holds(address, len) =>
            {
                let index = *index;
                run.end += len;
                Some(self.windows.recent[stores][index].for_store(address, len))
            }
            _ => self.start_run(address, len),
        }
    }

    #[inline(never)]
    fn start_run(&mut self, address: u64, len: u64) -> Option<StoreWindow<'_>> {
        self.settle_stores();
        let known = self.known_window(Purpose::Store, address, len);
        let index = known.or_else(|| self.open_window(Purpose::Store, address, len).map(|()| 0))?;
        let open = &self.windows.recent[Purpose::Store as usize][index];
        open.mapping.as_ref()?.memory.pages()?.note_gpu_write();
        (self.windows.unsettled, self.has_effect) = (Some((address..address + len, index)), true);
        Some(open.for_store(address, len))
    }

    /// Does a vector store, if there is a window for it.
    #[inline(always)]
    pub(super) fn write_through_window(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        self.write_window(address, bytes.len() as u64)?;
        let (_, index) = self.windows.unsettled.as_ref()?;
        let mapping = self.windows.recent[Purpose::Store as usize][*index].mapping.as_ref()?;
        mapping.memory.pages()?.write_touched(address - mapping.start, bytes);
        Some(())
    }

    /// Shows the checks what was stored through windows. That takes a full fence, and so waits until
    /// the slice ends or a wave does anything else, by which others could learn of the stores.
    #[inline]
    pub(super) fn settle_stores(&mut self) {
        if let Some((run, index)) = self.windows.unsettled.take()
            && let Some(mapping) = &self.windows.recent[Purpose::Store as usize][index].mapping
        {
            self.port.wrote_quietly(mapping, run, self.windows.found_at.1);
        }
    }

    #[inline(always)]
    fn may_have_windows(&self) -> bool {
        !self.launch.work.may_be_watched() && !self.port.device.hdp.has_peer_writes()
    }

    #[inline(always)]
    fn changes(&self) -> (u64, u64) {
        (self.port.gpus.unmappings.load(Relaxed), self.port.device.caches.changes())
    }

    #[inline(always)]
    fn are_windows_current(&self) -> bool {
        self.may_have_windows() && self.changes() == self.windows.found_at
    }

    #[inline(always)]
    fn known_window(&self, purpose: Purpose, address: u64, len: u64) -> Option<usize> {
        let recent =
            self.are_windows_current().then_some(&self.windows.recent[purpose as usize])?;
        recent.iter().position(|open| open.holds(address, len))
    }

    /// Makes a wide window around some bytes the newest, if there is one and it is time to look.
    fn open_window(&mut self, purpose: Purpose, address: u64, len: u64) -> Option<()> {
        let bytes = address..address.checked_add(len.max(1)).filter(|_| self.may_have_windows())?;
        let found_at = self.changes();
        if found_at != self.windows.found_at {
            self.settle_stores();
            self.windows = Windows { found_at, ..Windows::default() };
        }
        let misses = &mut self.windows.misses[purpose as usize];
        *misses = (*misses + 1) % MISSES_PER_SEARCH;
        if *misses != 0 {
            return None;
        }
        let (len, writes) = (bytes.end - bytes.start, purpose == Purpose::Store);
        let allowed = self.allowed.iter().find(|it| it.covers(bytes.start, len, writes))?;
        let within = allowed.start..allowed.end;
        let (mapping, addresses) = self.port.quiet(purpose, bytes.start, within)?;
        if addresses.end < bytes.end {
            return None;
        }
        let len = (addresses.end - addresses.start) as usize;
        let start =
            NonNull::new(mapping.memory.pages()?.pointer(addresses.start - mapping.start, len))?;
        let recent = &mut self.windows.recent[purpose as usize];
        recent.rotate_right(1);
        recent[0] = Open { addresses, start, mapping: Some(mapping) };
        Some(())
    }
}
