//! Showing an engine's accesses to the hazard checks, and wording what they find.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Device;
use super::Gpus;
use super::port::{Route, fault};
use crate::hazards::{Level, Purpose, Reader, Work, Writes, Xccs};
use crate::memory::{Domain, Mapping, POISON, Pages};
use crate::{Cause, Check, Report};

/// Boxed, as every report is on its way out.
pub(super) type Hazards = Vec<Box<Report>>;

#[cold]
fn stale(level: Level, address: u64) -> Box<Report> {
    let (cause, message) = match level {
        Level::Scalar => (
            Cause::StaleScalarCache,
            "the scalar cache may hold an older value; invalidate it before the dispatch",
        ),
        Level::Vector => (
            Cause::StaleVectorCache,
            "a vector cache may hold an older value; invalidate them before the dispatch",
        ),
        Level::L2 => (
            Cause::StaleL2,
            "the host, SDMA or a peer changed what L2 holds; invalidate L2 first, or use UNCACHED memory",
        ),
        Level::Sibling => (
            Cause::StaleL2,
            "another XCC changed what this one's L2 holds; invalidate L2 first, or on an AQL queue acquire at agent scope",
        ),
        Level::Hdp => (
            Cause::UnflushedHostWrite,
            "the CPU wrote this VRAM, and may still have it buffered; flush the HDP first",
        ),
    };
    fault(cause, address, message)
}

/// What is watched for one dispatch or packet.
pub(super) struct Watch<'m> {
    pub(super) gpus: &'m Gpus,
    pub(super) device: &'m Device,
    pub(super) id: u64,
    pub(super) xccs: Xccs,
    pub(super) is_aql: bool,
    pub(super) work: Option<Arc<Work>>,
    pub(super) writes: Writes,
    pub(super) hazards: Hazards,
}

impl Watch<'_> {
    /// The pages, if they are this GPU's VRAM and the CPU maps them, and the flush count from then.
    #[inline]
    fn host_written<'p>(&self, mapping: &'p Mapping) -> Option<(&'p Pages, u64)> {
        let pages = mapping
            .memory
            .pages()
            .filter(|pages| pages.domain == Domain::Vram(self.device.node.index))?;
        let flushes = *pages.flushes_when_cpu_mapped.get()?;
        (!pages.may_be_read_back.load(Relaxed)).then_some((pages, flushes))
    }

    #[inline(always)]
    pub(super) fn read(&mut self, route: Route, mapping: &Mapping, address: u64, bytes: &[u8]) {
        let (device, len) = (self.device, bytes.len() as u64);
        let host_written =
            self.host_written(mapping).filter(|_| route.carries_data() || route == Route::Fetch);
        if let Some((pages, flushes)) =
            host_written.filter(|(pages, _)| !pages.gpu_has_written.load(SeqCst))
        {
            self.check_first_contents(pages, flushes, address, bytes);
        }
        let level = match route {
            Route::Scalar => Some(Level::Scalar),
            Route::Vector => Some(Level::Vector),
            Route::Fetch | Route::L2 | Route::Signal
                if mapping.cached || host_written.is_some() =>
            {
                Some(Level::L2)
            }
            _ => None,
        };
        if let Some(level) = level {
            let run = address..address + len;
            match &self.work {
                Some(work) if device.caches.passes_over(work, level, mapping, run.clone()) => {}
                _ => self.check_caches(
                    route,
                    level,
                    mapping,
                    run,
                    host_written.map(|(pages, _)| pages),
                ),
            }
        }
        if route.carries_data() {
            if self.work.as_ref().is_some_and(|work| work.is_watched()) {
                self.check_race(mapping, address, len, false);
            }
            if route == Route::Sdma || self.gpus.devices.len() > 1 {
                self.check_released(route, mapping, address, len);
                self.check_flushed(mapping, address, len);
            }
        }
    }

    /// The part of `within` around `address` where a shader's access needs no check.
    pub(super) fn quiet(
        &self,
        purpose: Purpose,
        mapping: &Mapping,
        address: u64,
        within: Range<u64>,
    ) -> Option<Range<u64>> {
        let is_unchecked =
            |pages: &Pages| !pages.gpu_has_written.load(SeqCst) && !pages.was_flushed.load(Relaxed);
        if self.host_written(mapping).is_some_and(|(pages, _)| is_unchecked(pages))
            || self.is_peers(mapping)
            || purpose == Purpose::Store && (!mapping.writable || is_register(mapping))
            || !within.contains(&address)
        {
            return None;
        }
        self.device.caches.passed_over(self.work.as_ref()?, purpose, mapping, address, within)
    }

    fn is_peers(&self, mapping: &Mapping) -> bool {
        matches!(mapping.memory.domain(), Domain::Vram(owner) if owner != self.device.node.index)
    }

    #[inline(never)]
    fn check_caches(
        &mut self,
        route: Route,
        level: Level,
        mapping: &Mapping,
        run: Range<u64>,
        host_written: Option<&Pages>,
    ) {
        let device = self.device;
        let hdp_epoch = || {
            device.hdp.flushes() + host_written.map_or(0, |pages| pages.outside_writes.load(SeqCst))
        };
        let hdp_epoch = host_written.map(|_| &hdp_epoch as &dyn Fn() -> u64);
        // Atomics and coherent loads do see what other XCCs wrote.
        let may_miss_siblings = device.node.xccs > 1 && mapping.cached && route != Route::Signal;
        if may_miss_siblings {
            self.check_released_by_siblings(mapping, &run);
        }
        let (id, xccs, work) = (self.id, self.xccs, self.work.as_deref());
        let reader = Reader { id, xccs, level, may_miss_siblings, work, hdp_epoch };
        if let Some((level, address)) = device.caches.read(&reader, mapping, run) {
            self.hazards.push(stale(level, address));
        }
    }

    fn check_released_by_siblings(&mut self, mapping: &Mapping, run: &Range<u64>) {
        let start = mapping.physical(run.start);
        let range = start..start + (run.end - run.start);
        let found = self.device.unreleased.hidden_from(self.xccs, self.id, self.is_aql, &range);
        if let Some((physical, writer)) = found {
            let remedy = if self.is_aql { "at agent scope" } else { "with a write-back" };
            let message = format!(
                "what {} wrote on queue {} may still be in another XCC's L2; release it {remedy} first",
                writer.work.name.escape_debug(),
                writer.work.queue
            );
            self.hazards.push(fault(
                Cause::MissingRelease,
                run.start + (physical - start),
                message,
            ));
        }
    }

    /// Fresh VRAM is zeros or poison. If no GPU has written to it, anything else is the CPU's doing.
    #[cold]
    fn check_first_contents(
        &mut self,
        pages: &Pages,
        flushes_when_mapped: u64,
        address: u64,
        bytes: &[u8],
    ) {
        if !pages.was_flushed.load(Relaxed) {
            if self.device.hdp.flushes() != flushes_when_mapped {
                pages.was_flushed.store(true, Relaxed);
            } else if let Some(offset) = first_written(address, bytes) {
                self.hazards.push(stale(Level::Hdp, address + offset as u64));
            }
        }
    }

    #[cold]
    fn check_race(&mut self, mapping: &Mapping, address: u64, len: u64, is_write: bool) {
        let (Some(work), start) = (&self.work, mapping.physical(address)) else { return };
        // The race check has more to say of two kernels.
        let is_left = |other: &Work| {
            work.is_kernel && other.is_kernel && self.gpus.options().checks(Check::Races)
        };
        let conflict = self.device.races.access(work, start..start + len, is_write);
        if let Some(conflict) = conflict.filter(|it| !is_left(&it.other)) {
            let verb = |wrote| if wrote { "writes" } else { "reads" };
            let message = format!(
                "this {} what {} on queue {} {}, and nothing keeps the two apart; wait for the earlier one to end",
                verb(is_write),
                conflict.other.name.escape_debug(),
                conflict.other.queue,
                verb(conflict.other_wrote),
            );
            self.hazards.push(fault(
                Cause::MissingBarrier,
                address + (conflict.physical - start),
                message,
            ));
        }
    }

    /// Looks for the bytes in every L2 that the read does not go through.
    #[inline(never)]
    fn check_released(&mut self, route: Route, mapping: &Mapping, address: u64, len: u64) {
        // A shader's loads are too many to look up, except for the few that go to a peer.
        if route != Route::Sdma && !self.is_peers(mapping) {
            return;
        }
        let start = mapping.physical(address);
        let others = self
            .gpus
            .devices
            .iter()
            .filter(|other| route == Route::Sdma || !std::ptr::eq(*other, self.device));
        if let Some((physical, writer)) =
            others.into_iter().find_map(|other| other.unreleased.find(&(start..start + len)))
        {
            let message = format!(
                "what {} wrote on queue {} may still be in L2; release it with a write-back first",
                writer.work.name.escape_debug(),
                writer.work.queue
            );
            self.hazards.push(fault(Cause::MissingRelease, address + (physical - start), message));
        }
    }

    #[inline(never)]
    fn check_flushed(&mut self, mapping: &Mapping, address: u64, len: u64) {
        let start = mapping.physical(address);
        if let Some((physical, peer)) = self.device.hdp.unflushed(&(start..start + len)) {
            let message = format!(
                "what GPU {peer} wrote over PCIe may still be buffered; flush this GPU's HDP after that one's write-back"
            );
            let address = address + (physical - start);
            self.hazards.push(fault(Cause::UnflushedPeerWrite, address, message));
        }
    }

    /// Follows a write to registers, or to a peer's VRAM, into that GPU's host data path.
    #[cold]
    fn enter_hdp(&self, route: Route, mapping: &Mapping, address: u64, len: u64) {
        let (devices, start) = (&self.gpus.devices, mapping.physical(address));
        if let Domain::Io(owner) = mapping.memory.domain() {
            devices[owner].hdp.note_register_write(start);
        } else if let Some(owner) = mapping.pcie_peer().filter(|_| route.carries_data()) {
            devices[owner].hdp.note_peer_write(start..start + len, self.device.node.index);
        }
    }

    /// Comes before the write, while the old bytes are still there.
    #[inline]
    pub(super) fn check_write(
        &mut self,
        route: Route,
        mapping: &Mapping,
        address: u64,
        bytes: &[u8],
    ) {
        let is_watched =
            route.carries_data() && self.work.as_ref().is_some_and(|work| work.is_watched());
        if is_watched && !is_register(mapping) && differs(mapping, address, bytes) {
            self.check_race(mapping, address, bytes.len() as u64, true);
        }
    }

    /// Has `store` write a run.
    #[inline]
    pub(super) fn write<T>(
        &mut self,
        route: Route,
        mapping: &Mapping,
        address: u64,
        len: u64,
        store: impl FnOnce() -> T,
    ) -> T {
        if route == Route::Unwatched {
            return store();
        }
        if let Some(work) = self
            .work
            .as_ref()
            .filter(|_| mapping.cached && route.carries_data() && route != Route::Sdma)
        {
            self.writes.note(work, self.xccs, mapping, address, len);
        }
        let is_outside = |pages: &&Arc<Pages>| match pages.domain {
            Domain::Vram(owner) => route.is_sdma() || owner != self.device.node.index,
            _ => false,
        };
        let outside = mapping.memory.pages().filter(is_outside);
        let count = || outside.map(|pages| pages.outside_writes.fetch_add(1, SeqCst));
        count();
        let result = match route.is_sdma() {
            true => store(),
            false => {
                self.device.caches.write(self.id, self.xccs, mapping, address..address + len, store)
            }
        };
        count();
        if is_register(mapping) || mapping.pcie_peer().is_some() {
            self.enter_hdp(route, mapping, address, len);
        }
        result
    }
}

/// The first of the `bytes` at `address` that is neither zero nor poison.
fn first_written(address: u64, bytes: &[u8]) -> Option<usize> {
    const CHUNK: usize = 256;
    let poison: [u8; CHUNK] =
        std::array::from_fn(|index| POISON.to_le_bytes()[(address as usize + index) % 4]);
    let is_written = |(&byte, poison): (&u8, u8)| (byte != 0) & (byte != poison);
    // With no early exit, this vectorises.
    let has_any =
        |chunk: &[u8]| chunk.iter().zip(poison).fold(false, |any, it| any | is_written(it));
    let start = bytes.chunks(CHUNK).position(has_any)? * CHUNK;
    Some(start + bytes[start..].iter().zip(poison).position(is_written)?)
}

#[inline]
fn is_register(mapping: &Mapping) -> bool {
    matches!(mapping.memory.domain(), Domain::Io(_))
}

/// Whether writing `bytes` changes anything. A write that does not cannot lose a race.
#[cold]
fn differs(mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
    let mut old = vec![0; bytes.len()];
    mapping.read(address, &mut old).is_ok() && old != bytes
}
