//! An engine's way to memory: translation, permissions, and the hazard checks on the way.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Device, Step};
use crate::hazards::{Level, Reader, Work, Writes};
use crate::machine::Machine;
use crate::memory::{Domain, Mapping, PAGE, Pages};
use crate::{Cause, Report};

/// How many mappings an engine remembers.
const RECENT_MAPPINGS: usize = 4;

/// Boxed, as every report is on its way out.
type Hazards = Vec<Box<Report>>;

/// The way that an access takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Scalar,
    Vector,
    /// Instructions or packets, through L2.
    Fetch,
    /// The command processor's data, through L2.
    L2,
    /// A flag, fence or atomic, through L2. It is meant to race.
    Signal,
    /// SDMA's data, which L2 does not hear of.
    Sdma,
    /// SDMA's flags, fences and atomics.
    SdmaSignal,
    /// A flag that is coherent with the host, and that L2 hears of.
    SystemSignal,
    /// Scratch, ring pointers and the model's own lookups, which have no hazards.
    Unwatched,
}

impl Route {
    #[inline]
    fn carries_data(self) -> bool {
        matches!(self, Self::Scalar | Self::Vector | Self::L2 | Self::Sdma)
    }

    #[inline]
    fn is_sdma(self) -> bool {
        matches!(self, Self::Sdma | Self::SdmaSignal)
    }
}

#[derive(Default)]
struct Translations {
    recent: [Option<Arc<Mapping>>; RECENT_MAPPINGS],
    next: usize,
    unmappings: u64,
}

impl Translations {
    #[inline]
    fn find(
        &mut self,
        machine: &Machine,
        device: &Device,
        address: u64,
        verb: &str,
    ) -> Step<&Mapping> {
        let unmappings = machine.unmappings.load(Relaxed);
        if unmappings != self.unmappings {
            *self = Self { unmappings, ..Self::default() };
        }
        let hit = self
            .recent
            .iter()
            .position(|entry| entry.as_ref().is_some_and(|found| found.contains(address)));
        let entry = &mut self.recent[hit.unwrap_or(self.next)];
        if hit.is_none() {
            *entry = None;
            self.next = (self.next + 1) % RECENT_MAPPINGS;
        }
        match entry {
            Some(mapping) => Ok(mapping),
            None => Ok(entry.insert(walk(machine, device, address, verb)?)),
        }
    }
}

#[cold]
fn walk(machine: &Machine, device: &Device, address: u64, verb: &str) -> Step<Arc<Mapping>> {
    let found = device
        .page_table
        .find(address)
        .or_else(|| machine.svm.translate(machine, &device.node, address));
    found.ok_or_else(|| match device.page_table.former_range(address) {
        Some(range) => fault(
            Cause::UseAfterUnmap,
            address,
            format!(
                "{verb} the buffer at {:#x}..{:#x}, which has been unmapped; keep memory until its work is done",
                range.start, range.end
            ),
        ),
        None => fault(Cause::PageFault, address, format!("{verb} memory that is not mapped on this GPU")),
    })
}

#[cold]
fn fault(cause: Cause, address: u64, message: impl Into<String>) -> Box<Report> {
    Report::new(cause, message).at_address(address)
}

#[cold]
fn user_memory_gone(address: u64) -> Box<Report> {
    fault(
        Cause::UseAfterUnmap,
        address,
        "the host's memory behind this address is unmapped or protected",
    )
}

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
        Level::Hdp => (
            Cause::UnflushedHostWrite,
            "the CPU wrote this VRAM, and may still have it buffered; flush the HDP first",
        ),
    };
    fault(cause, address, message)
}

/// What is watched for one dispatch or packet.
struct Watch<'m> {
    machine: &'m Machine,
    device: &'m Device,
    id: u64,
    work: Option<Arc<Work>>,
    writes: Writes,
    hazards: Hazards,
}

impl Watch<'_> {
    /// The pages, if they are this GPU's VRAM and the CPU maps them, and the flush count from then.
    #[inline]
    fn host_written<'p>(&self, mapping: &'p Mapping) -> Option<(&'p Pages, u64)> {
        let pages = mapping
            .memory
            .pages()
            .filter(|pages| pages.domain == Domain::Vram(self.device.node.index))?;
        Some((pages, *pages.flushes_when_cpu_mapped.get()?))
    }

    #[inline]
    fn read(&mut self, route: Route, mapping: &Mapping, address: u64, bytes: &[u8]) {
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
            let hdp_epoch = || {
                device.hdp_flushes()
                    + host_written.map_or(0, |(pages, _)| pages.outside_writes.load(SeqCst))
            };
            let hdp_epoch = host_written.map(|_| &hdp_epoch as &dyn Fn() -> u64);
            let reader = Reader { id: self.id, level, work: self.work.as_deref(), hdp_epoch };
            if let Some((level, address)) =
                device.caches.read(&reader, mapping, address..address + len)
            {
                self.hazards.push(stale(level, address));
            }
        }
        if route.carries_data() {
            if self.work.as_ref().is_some_and(|work| work.is_watched()) {
                self.check_race(mapping, address, len, false);
            }
            if route == Route::Sdma || self.machine.devices.len() > 1 {
                self.check_released(route, mapping, address, len);
            }
        }
    }

    /// Fresh VRAM is zero. If no GPU has written to it, anything else is the CPU's doing.
    #[cold]
    fn check_first_contents(
        &mut self,
        pages: &Pages,
        flushes_when_mapped: u64,
        address: u64,
        bytes: &[u8],
    ) {
        if !pages.was_flushed.load(Relaxed) {
            if self.device.hdp_flushes() != flushes_when_mapped {
                pages.was_flushed.store(true, Relaxed);
            } else if let Some(offset) = bytes.iter().position(|&byte| byte != 0) {
                self.hazards.push(stale(Level::Hdp, address + offset as u64));
            }
        }
    }

    #[cold]
    fn check_race(&mut self, mapping: &Mapping, address: u64, len: u64, is_write: bool) {
        let (Some(work), start) = (&self.work, mapping.physical(address)) else { return };
        if let Some(conflict) = self.device.races.access(work, start..start + len, is_write) {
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
    fn check_released(&mut self, route: Route, mapping: &Mapping, address: u64, len: u64) {
        // A shader's loads are too many to look up, except for the few that go to a peer.
        let is_local = !matches!(mapping.memory.domain(), Domain::Vram(owner) if owner != self.device.node.index);
        if route != Route::Sdma && is_local {
            return;
        }
        let start = mapping.physical(address);
        let others = self
            .machine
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

    /// Has `store` write a run.
    #[inline]
    fn write<T>(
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
            self.writes.note(work, mapping, address, len);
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
            false => self.device.caches.write(self.id, mapping, address..address + len, store),
        };
        count();
        result
    }
}

/// Whether writing `bytes` changes anything. A write that does not cannot lose a race.
#[cold]
fn differs(mapping: &Mapping, address: u64, bytes: &[u8]) -> bool {
    let mut old = vec![0; bytes.len()];
    mapping.read(address, &mut old).is_ok() && old != bytes
}

/// It lasts for one turn, so that it keeps no freed memory alive.
pub(super) struct Port<'m> {
    pub(super) machine: &'m Machine,
    pub(super) device: &'m Device,
    translations: Translations,
    watch: Watch<'m>,
}

impl<'m> Port<'m> {
    pub(super) fn new(machine: &'m Machine, device: &'m Device) -> Self {
        let watch = Watch {
            machine,
            device,
            id: 0,
            work: None,
            writes: Writes::default(),
            hazards: Vec::new(),
        };
        Self { machine, device, translations: Translations::default(), watch }
    }

    /// Says whose accesses follow: `work`'s, or those of some packet that moves no data.
    pub(super) fn act_for(&mut self, work: Option<&Arc<Work>>) {
        self.publish_writes();
        self.watch.id = work.map_or_else(|| self.device.races.tick(), |work| work.began);
        self.watch.work = work.cloned();
    }

    /// Hands the GPU the list of what this port has left in L2.
    pub(super) fn publish_writes(&mut self) {
        self.device.unreleased.add(&mut self.watch.writes);
    }

    pub(super) fn forget_writes(&mut self) {
        self.watch.writes.clear();
    }

    /// Notes a hazard. The caller of the access adds its place, and raises it.
    pub(super) fn hazard(&mut self, cause: Cause, message: impl Into<String>) {
        self.watch.hazards.push(Report::new(cause, message));
    }

    #[inline]
    pub(super) fn hazards(&mut self) -> &mut Hazards {
        &mut self.watch.hazards
    }

    /// Where the mapping that holds `address` starts.
    pub(super) fn mapping_start(&mut self, address: u64) -> Step<u64> {
        Ok(self.translations.find(self.machine, self.device, address, "a read of")?.start)
    }

    #[inline]
    pub(super) fn read(&mut self, route: Route, mut address: u64, mut bytes: &mut [u8]) -> Step {
        while !bytes.is_empty() {
            let verb = if route == Route::Fetch { "a fetch from" } else { "a read of" };
            let mapping = self.translations.find(self.machine, self.device, address, verb)?;
            if route == Route::Fetch && !mapping.executable {
                return Err(fault(
                    Cause::NotExecutable,
                    address,
                    "code and packets must be in EXECUTABLE memory",
                ));
            }
            let (run, rest) = bytes.split_at_mut(run_length(mapping, address, bytes.len()));
            mapping
                .read(address, run)
                .map_err(|_| user_memory_gone(first_missing(mapping, address, run.len())))?;
            if route != Route::Unwatched {
                self.watch.read(route, mapping, address, run);
            }
            (address, bytes) = (address + run.len() as u64, rest);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn write(&mut self, route: Route, mut address: u64, mut bytes: &[u8]) -> Step {
        while !bytes.is_empty() {
            let mapping = writable(
                self.translations.find(self.machine, self.device, address, "a write to")?,
                address,
            )?;
            let (run, rest) = bytes.split_at(run_length(mapping, address, bytes.len()));
            let (watch, len) = (&mut self.watch, run.len() as u64);
            let is_watched =
                route.carries_data() && watch.work.as_ref().is_some_and(|work| work.is_watched());
            if is_watched && differs(mapping, address, run) {
                watch.check_race(mapping, address, len, true);
            }
            let written = watch.write(route, mapping, address, len, || mapping.write(address, run));
            written.map_err(|_| user_memory_gone(first_missing(mapping, address, run.len())))?;
            (address, bytes) = (address + len, rest);
        }
        Ok(())
    }

    /// Replaces a word of 4 or 8 bytes, which the caller has checked is aligned. Returns the old value.
    pub(super) fn update(
        &mut self,
        route: Route,
        address: u64,
        size: usize,
        pcie_has_it: bool,
        new: &dyn Fn(u64) -> u64,
    ) -> Step<u64> {
        let mapping = writable(
            self.translations.find(self.machine, self.device, address, "an atomic on")?,
            address,
        )?;
        // On memory that it caches, L2 does the atomic itself.
        let crosses_pcie = mapping.across_pcie && (!mapping.cached || route != Route::Signal);
        if crosses_pcie && !(pcie_has_it && self.device.node.pcie_atomics) {
            let message = match self.device.node.pcie_atomics {
                true => {
                    "PCIe carries only integer add, swap and compare-and-swap, so this atomic is lost"
                }
                false => "this GPU's link has no PCIe atomics; write a plain value instead",
            };
            self.watch.hazards.push(fault(Cause::UnsupportedAtomic, address, message));
        }
        let old = self
            .watch
            .write(route, mapping, address, size as u64, || mapping.update(address, size, new));
        old.map_err(|_| user_memory_gone(address))
    }

    /// Reads a little-endian word of 4 or 8 bytes.
    pub(super) fn read_word(&mut self, route: Route, address: u64, size: usize) -> Step<u64> {
        let mut bytes = [0; 8];
        self.read(route, address, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }

    pub(super) fn write_word(
        &mut self,
        route: Route,
        address: u64,
        size: usize,
        value: u64,
    ) -> Step {
        self.write(route, address, &value.to_le_bytes()[..size])
    }
}

#[inline]
fn run_length(mapping: &Mapping, address: u64, len: usize) -> usize {
    (mapping.end - address).min(len as u64) as usize
}

#[inline]
fn writable(mapping: &Mapping, address: u64) -> Step<&Mapping> {
    if mapping.writable {
        Ok(mapping)
    } else {
        Err(fault(Cause::ReadOnly, address, "a write to memory that is not WRITABLE"))
    }
}

/// The first page of a run of user memory that cannot be read, or else its start.
#[cold]
fn first_missing(mapping: &Mapping, address: u64, len: usize) -> u64 {
    let mut pages = (address / PAGE * PAGE..address + len as u64).step_by(PAGE as usize);
    pages
        .find(|&page| mapping.read(page, &mut [0]).is_err())
        .map_or(address, |page| page.max(address))
}
