//! An engine's way to memory: translation and permissions.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Gpus;
use super::watch::{Hazards, Watch};
use super::{Device, Queue, Step};
use crate::hazards::{Purpose, Work, Writes, Xccs};
use crate::memory::{Mapping, PAGE};
use crate::{Cause, Report};

/// How many mappings an engine remembers.
const RECENT_MAPPINGS: usize = 4;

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
    /// Scratch, ring pointers, AQL's signals and the model's own lookups, which have no hazards.
    Unwatched,
}

impl Route {
    #[inline]
    pub(super) fn carries_data(self) -> bool {
        matches!(self, Self::Scalar | Self::Vector | Self::L2 | Self::Sdma)
    }

    #[inline]
    pub(super) fn is_sdma(self) -> bool {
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
    #[inline(always)]
    fn find(
        &mut self,
        gpus: &Gpus,
        device: &Device,
        address: u64,
        verb: &str,
    ) -> Step<&Arc<Mapping>> {
        let unmappings = gpus.unmappings.load(Relaxed);
        if unmappings != self.unmappings {
            self.forget(unmappings);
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
            None => Ok(entry.insert(walk(gpus, device, address, verb)?)),
        }
    }

    #[cold]
    fn forget(&mut self, unmappings: u64) {
        *self = Self { unmappings, ..Self::default() };
    }
}

#[cold]
fn walk(gpus: &Gpus, device: &Device, address: u64, verb: &str) -> Step<Arc<Mapping>> {
    let end = gpus.options().address_end();
    let found = match gpus.translate(device, address) {
        Some(_) if address >= end => {
            let message = format!(
                "{verb} memory above the GPU's last address, {:#x}; the driver maps it, so check against gpuvm_limit",
                end - 1
            );
            return Err(fault(Cause::PageFault, address, message));
        }
        Some(whole) if whole.end > end => Some(Arc::new(Mapping { end, ..Mapping::clone(&whole) })),
        found => found,
    };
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
pub(super) fn fault(cause: Cause, address: u64, message: impl Into<String>) -> Box<Report> {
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

/// It lasts for one turn, so that it keeps no freed memory alive.
pub(super) struct Port<'m> {
    pub(super) gpus: &'m Gpus,
    pub(super) device: &'m Device,
    translations: Translations,
    watch: Watch<'m>,
}

impl<'m> Port<'m> {
    pub(super) fn new(gpus: &'m Gpus, queue: &Queue) -> Self {
        let device = &gpus.devices[queue.gpu];
        let watch = Watch {
            gpus,
            device,
            id: 0,
            xccs: queue.xccs(),
            is_aql: queue.is_aql(),
            work: None,
            writes: Writes::default(),
            hazards: Vec::new(),
        };
        Self { gpus, device, translations: Translations::default(), watch }
    }

    /// Says whose accesses follow: `work`'s, or those of some packet that moves no data.
    pub(super) fn act_for(&mut self, work: Option<&Arc<Work>>) {
        self.publish_writes();
        self.watch.id = work.map_or_else(|| self.device.races.tick(), |work| work.began);
        self.watch.work = work.cloned();
    }

    /// Says through whose caches the accesses that follow go.
    pub(super) fn act_on(&mut self, xccs: Xccs) {
        self.watch.xccs = xccs;
    }

    pub(super) fn xccs(&self) -> Xccs {
        self.watch.xccs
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

    /// The mapping that holds `address`. `verb` names the access, for the fault if there is none.
    pub(super) fn mapping(&mut self, address: u64, verb: &str) -> Step<&Mapping> {
        self.translations.find(self.gpus, self.device, address, verb).map(|mapping| &**mapping)
    }

    /// The part of `within` around `address` where a shader's access would only copy bytes,
    /// while the work has no company to be compared with and no peer has written.
    pub(super) fn quiet(
        &mut self,
        purpose: Purpose,
        address: u64,
        within: Range<u64>,
    ) -> Option<(Arc<Mapping>, Range<u64>)> {
        let mapping = self.translations.find(self.gpus, self.device, address, "a read of").ok()?;
        let touched = mapping.memory.pages()?.touched_around(address - mapping.start);
        let start = within.start.max(mapping.start + touched.start);
        let end = within.end.min(mapping.end).min(mapping.start + touched.end);
        let quiet = self.watch.quiet(purpose, mapping, address, start..end)?;
        quiet.contains(&address).then(|| (mapping.clone(), quiet))
    }

    /// Follows vector stores to a run that was [`Self::quiet`] at that count of the caches' `changes`.
    pub(super) fn wrote_quietly(&mut self, mapping: &Mapping, run: Range<u64>, changes: u64) {
        let watch = &mut self.watch;
        if let Some(work) = watch.work.as_ref().filter(|_| mapping.cached) {
            watch.writes.note(work, watch.xccs, mapping, run.start, run.end - run.start);
        }
        self.device.caches.wrote_unwatched((watch.id, watch.xccs), mapping, run, changes);
    }

    #[inline(never)]
    pub(super) fn read(&mut self, route: Route, address: u64, bytes: &mut [u8]) -> Step {
        self.read_inline(route, address, bytes)
    }

    /// For a constant `route`, which takes most of the branches away.
    #[inline(always)]
    pub(super) fn read_inline(
        &mut self,
        route: Route,
        mut address: u64,
        mut bytes: &mut [u8],
    ) -> Step {
        while !bytes.is_empty() {
            let verb = if route == Route::Fetch { "a fetch from" } else { "a read of" };
            let mapping = self.translations.find(self.gpus, self.device, address, verb)?;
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
                self.translations.find(self.gpus, self.device, address, "a write to")?,
                address,
            )?;
            let (run, rest) = bytes.split_at(run_length(mapping, address, bytes.len()));
            let (watch, len) = (&mut self.watch, run.len() as u64);
            watch.check_write(route, mapping, address, run);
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
            self.translations.find(self.gpus, self.device, address, "an atomic on")?,
            address,
        )?;
        // On memory that it caches, L2 does the atomic itself.
        let crosses_pcie = mapping.across_pcie && (!mapping.cached || route != Route::Signal);
        // Firmware changes its signals even where the link has no atomics (`no_atomic_fw_version`).
        if crosses_pcie
            && route != Route::Unwatched
            && !(pcie_has_it && self.device.node.pcie_atomics)
        {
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
