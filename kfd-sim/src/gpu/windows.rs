//! Stretches of memory where no check has anything to do about an access, so that it is just a copy.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sim_isa::Window;

use super::bus::ShaderBus;
use crate::hazards::Purpose;
use crate::memory::Mapping;

/// How many a turn remembers for each purpose.
const RECENT_WINDOWS: usize = 8;

/// Looking for one costs about as much as this many accesses without.
const MISSES_PER_SEARCH: u32 = 8;

struct Open {
    addresses: Range<u64>,
    /// Where the first of them is in the model's own memory, which the mapping keeps there.
    start: *const u8,
    mapping: Option<Arc<Mapping>>,
}

impl Default for Open {
    fn default() -> Self {
        Self { addresses: 0..0, start: std::ptr::null(), mapping: None }
    }
}

#[derive(Default)]
pub(super) struct Windows {
    /// For each purpose, newest first.
    recent: [[Open; RECENT_WINDOWS]; 3],
    misses: [u32; 3],
    /// The counts of unmappings and of changes to the watched lines, when these were found.
    found_at: (u64, u64),
}

impl ShaderBus<'_> {
    #[inline(always)]
    pub(super) fn read_window(
        &mut self,
        purpose: Purpose,
        address: u64,
        len: u64,
    ) -> Option<Window<'_>> {
        let index = self.find_window(purpose, address, len)?;
        let Open { addresses, start, .. } = &self.windows.recent[purpose as usize][index];
        let (before, rest) = (address - addresses.start, addresses.end - address);
        // SAFETY: these bytes are in the open window, which lasts while `self` is borrowed.
        Some(unsafe { Window::new(start.add(before as usize), rest as usize) })
    }

    /// Does a vector store, if there is a window for it.
    #[inline(always)]
    pub(super) fn write_through_window(&mut self, address: u64, bytes: &[u8]) -> Option<()> {
        let index = self.find_window(Purpose::Store, address, bytes.len() as u64)?;
        let mapping = self.windows.recent[Purpose::Store as usize][index].mapping.as_ref()?;
        self.port.write_quietly(mapping, address, bytes, self.windows.found_at.1)
    }

    #[inline(always)]
    fn find_window(&mut self, purpose: Purpose, address: u64, len: u64) -> Option<usize> {
        let device = self.port.device;
        if self.launch.work.may_be_watched() || device.hdp.has_peer_writes() {
            return None;
        }
        let now = (self.port.gpus.unmappings.load(Relaxed), device.caches.changes());
        if now != self.windows.found_at {
            self.close_windows(now);
        }
        let end = address.checked_add(len.max(1))?;
        let holds = |open: &Open| open.addresses.start <= address && end <= open.addresses.end;
        let known = self.windows.recent[purpose as usize].iter().position(holds);
        known.or_else(|| self.open_window(purpose, address..end).map(|()| 0))
    }

    #[cold]
    fn close_windows(&mut self, found_at: (u64, u64)) {
        self.windows = Windows { found_at, ..Windows::default() };
    }

    /// Makes a wide window around `bytes` the newest, if there is one and it is time to look.
    #[inline(never)]
    fn open_window(&mut self, purpose: Purpose, bytes: Range<u64>) -> Option<()> {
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
        let start = mapping.memory.pages()?.pointer(addresses.start - mapping.start, len);
        let recent = &mut self.windows.recent[purpose as usize];
        recent.rotate_right(1);
        recent[0] = Open { addresses, start, mapping: Some(mapping) };
        Some(())
    }
}
