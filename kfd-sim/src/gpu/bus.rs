//! The rest of the GPU, as a running workgroup sees it.

use std::sync::atomic::Ordering::AcqRel;
use std::sync::atomic::fence;

use kfd_sim_isa::{
    Access, Atomic, Bus, BusError, CacheControl, Hazard, Observer, Path, Scope, Site, StoreWindow,
    WaveSync, Window,
};

use super::Step;
use super::cache_actions::EVERYWHERE;
use super::findings::{RECENT_RANGES, Touch};
use super::launch::Launch;
use super::observer::GroupChecks;
use super::port::{Port, Route};
use super::queue::Queue;
use super::windows::Windows;
use crate::checks::{Allowed, Tally};
use crate::hazards::{Level, Purpose};
use crate::sync::lock;
use crate::{Cause, Check, Report};

pub(super) fn shader_hazard(hazard: &Hazard) -> Box<Report> {
    use Hazard::*;
    let cause = match hazard {
        VgprBeyondAllocation { .. } | SgprBeyondAllocation { .. } | AgprBeyondAllocation { .. } => {
            Cause::RegisterBeyondAllocation
        }
        SgprNeverSet { .. }
        | TtmpNeverSet { .. }
        | VgprNeverSet { .. }
        | UserDataNeverWritten { .. } => Cause::RegisterNeverSet,
        LdsBeyondSize { .. } => Cause::LdsBeyondSize,
        ScratchNotSetUp { .. } | ScratchBeyondSize { .. } | ScratchDescriptor { .. } => {
            Cause::WrongScratch
        }
        StaleInstructions { .. } => Cause::StaleInstructionCache,
        Rsrc3NeverWritten | WrongRsrc3 { .. } | VgprBeyondAccumOffset { .. } => Cause::WrongRsrc3,
        WrongPriv { .. } => Cause::WrongPriv,
        TrapNotPresent | TrapPresentOnGfx12 => Cause::WrongTrapPresent,
        _ => Cause::Shader,
    };
    Report::new(cause, hazard.to_string())
}

pub(super) struct ShaderBus<'b> {
    pub(super) port: Port<'b>,
    pub(super) queue: &'b Queue,
    pub(super) launch: &'b Launch,
    /// Where the workgroup at hand runs.
    pub(super) xcc: usize,
    /// Why the last request failed, unless that has been raised already.
    pub(super) failure: Option<Box<Report>>,
    /// `m0`, and whether the wave was privileged. They go out once the slice's reports are filed.
    pub(super) interrupts: Vec<(u32, bool)>,
    /// Whether the workgroup has done anything that another could notice.
    pub(super) has_effect: bool,
    /// What the `memory` check has allowed lately, newest first.
    pub(super) allowed: [Allowed; RECENT_RANGES],
    pub(super) windows: Windows,
    pub(super) group: GroupChecks,
    pub(super) tally: Tally,
    /// The hazards of the load at hand. A race would explain them, and so is looked for first.
    pub(super) after_races: Vec<(Site, Box<Report>)>,
}

impl<'b> ShaderBus<'b> {
    pub(super) fn new(port: Port<'b>, queue: &'b Queue, launch: &'b Launch) -> Self {
        let end = if port.gpus.options().checks(Check::Memory) { 0 } else { u64::MAX };
        Self {
            port,
            queue,
            launch,
            xcc: 0,
            failure: None,
            interrupts: Vec::new(),
            has_effect: false,
            allowed: [Allowed { start: 0, end, is_writable: true }; RECENT_RANGES],
            windows: Windows::default(),
            group: GroupChecks::default(),
            tally: Tally::default(),
            after_races: Vec::new(),
        }
    }

    pub(super) fn locate(&self, mut report: Box<Report>) -> Box<Report> {
        report.gpu = Some(self.queue.gpu);
        report.queue = Some(self.queue.id);
        report.packet = Some(self.launch.place.to_string());
        report.kernel = Some(self.launch.work.name.to_string());
        report.offset = report.pc.map(|pc| pc.wrapping_sub(self.launch.subject.entry) as i64);
        report
    }

    pub(super) fn raise(&self, report: Box<Report>) -> Result<(), BusError> {
        let goes_on = self.port.gpus.raise(self.port.device, self.locate(report));
        if goes_on { Ok(()) } else { Err(BusError::Refused) }
    }

    #[inline]
    fn route(&self, access: &Access<'_>) -> Route {
        match (access.path, access.scope) {
            (Path::Scratch, _) => Route::Unwatched,
            (Path::Scalar, Scope::ComputeUnit) => Route::Scalar,
            (Path::Vector, Scope::ComputeUnit) => Route::Vector,
            (_, scope) => {
                self.launch.work.note_synchronisation();
                if scope == Scope::System { Route::SystemSignal } else { Route::Signal }
            }
        }
    }

    #[inline(never)]
    fn store_checked(
        &mut self,
        access: &Access<'_>,
        address: u64,
        bytes: &[u8],
    ) -> Result<(), BusError> {
        self.settle_stores();
        self.check_bounds(access, address, bytes.len() as u64, Touch::Store)?;
        self.has_effect |= access.path != Path::Scratch;
        let outcome = self.port.write(self.route(access), address, bytes);
        self.conclude(outcome, Some(access), address)
    }

    /// Passes on what an access to the run at `start` came to.
    #[inline]
    fn conclude<T>(
        &mut self,
        outcome: Step<T>,
        access: Option<&Access<'_>>,
        start: u64,
    ) -> Result<T, BusError> {
        if !self.port.hazards().is_empty() {
            self.raise_hazards(access, start)?;
        }
        outcome.map_err(|report| BusError::Fault {
            address: self.failure.insert(report).address.unwrap_or(start),
        })
    }

    #[cold]
    fn raise_hazards(&mut self, access: Option<&Access<'_>>, start: u64) -> Result<(), BusError> {
        std::mem::take(self.port.hazards()).into_iter().try_for_each(|report| {
            let offset = report.address.unwrap_or(start).wrapping_sub(start);
            self.raise(match access {
                Some(access) => report.at_site(&access.site(offset)),
                None => report,
            })
        })
    }
}

impl Bus for ShaderBus<'_> {
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.settle_stores();
        let outcome = self.port.read(Route::Fetch, address, bytes);
        self.conclude(outcome, None, address)
    }

    fn load(
        &mut self,
        access: &Access<'_>,
        address: u64,
        bytes: &mut [u8],
    ) -> Result<(), BusError> {
        self.settle_stores();
        self.check_bounds(access, address, bytes.len() as u64, Touch::Load)?;
        let outcome = match self.route(access) {
            Route::Scalar => self.port.read_inline(Route::Scalar, address, bytes),
            Route::Vector => self.port.read_inline(Route::Vector, address, bytes),
            route => self.port.read(route, address, bytes),
        };
        if self.group.races.is_some() && !self.group.is_admitted {
            let offset = |report: &Report| report.address.unwrap_or(address).wrapping_sub(address);
            let hazards = self.port.hazards().drain(..);
            self.after_races.extend(hazards.map(|report| (access.site(offset(&report)), report)));
        }
        self.conclude(outcome, Some(access), address)
    }

    fn window(&mut self, path: Path, address: u64, len: u64) -> Option<Window<'_>> {
        let purpose = if path == Path::Scalar { Purpose::ScalarLoad } else { Purpose::VectorLoad };
        self.read_window(purpose, address, len)
    }

    fn store(&mut self, access: &Access<'_>, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        if (access.path, access.scope) == (Path::Vector, Scope::ComputeUnit)
            && self.write_through_window(address, bytes).is_some()
        {
            return Ok(());
        }
        self.store_checked(access, address, bytes)
    }

    fn store_window(&mut self, address: u64, len: u64) -> Option<StoreWindow<'_>> {
        self.write_window(address, len)
    }

    fn atomic(
        &mut self,
        access: &Access<'_>,
        address: u64,
        atomic: &Atomic<'_>,
    ) -> Result<u64, BusError> {
        self.settle_stores();
        self.check_bounds(access, address, atomic.bytes.into(), Touch::Atomic)?;
        let (route, size) = (self.route(access), usize::from(atomic.bytes));
        let outcome =
            self.port.update(route, address, size, atomic.pcie_has_it, &|old| atomic.apply(old));
        self.has_effect |= outcome.as_ref().is_ok_and(|&old| atomic.apply(old) != old);
        self.conclude(outcome, Some(access), address)
    }

    fn cache_control(&mut self, control: CacheControl) {
        self.settle_stores();
        let (device, xccs) = (self.port.device, self.port.xccs());
        let invalidate = |levels: &[Level]| {
            levels.iter().for_each(|&level| device.caches.invalidate(xccs, level))
        };
        // Every store but those to scratch has been followed by a full fence.
        fence(AcqRel);
        match control {
            CacheControl::InvalidateScalar => invalidate(&[Level::Scalar]),
            // A kernel's acquire at agent scope.
            CacheControl::InvalidateVector => invalidate(&[Level::Vector, Level::Sibling]),
            CacheControl::InvalidateL2 => invalidate(&[Level::L2, Level::Sibling]),
            CacheControl::InvalidateInstructions => device.invalidate_instructions(xccs),
            CacheControl::WriteBackL2 => {
                self.port.forget_writes();
                device.write_back(self.port.gpus, xccs, &EVERYWHERE);
            }
            // Scalar stores reach L2 at once.
            CacheControl::WriteBackScalar => {}
        }
    }

    fn interrupt(&mut self, m0: u32, privileged: bool, _: &Site) {
        self.interrupts.push((m0, privileged));
    }

    fn doorbell_id(&mut self) -> u32 {
        self.queue.doorbell
    }

    fn xcc_id(&mut self) -> u32 {
        self.xcc as u32
    }

    fn clock(&mut self) -> u64 {
        self.port.gpus.clock()
    }

    fn global_wave_sync(&mut self, resource: u32, operation: WaveSync) -> Result<bool, BusError> {
        self.settle_stores();
        let Some(resources) = &mut *lock(&self.queue.wave_sync) else {
            let message = "the kernel uses global wave sync, but ALLOC_QUEUE_GWS was not called for its queue";
            self.failure = Some(Report::new(Cause::Deadlock, message));
            return Err(BusError::Refused);
        };
        self.launch.work.note_synchronisation();
        self.has_effect |= !matches!(operation, WaveSync::Released { .. });
        Ok(resources.perform(resource, operation))
    }

    fn hazard(&mut self, hazard: &Hazard, site: &Site) -> Result<(), BusError> {
        let report = self.two_sided(hazard).unwrap_or_else(|| shader_hazard(hazard));
        self.raise(report.at_site(site))
    }

    fn observer(&mut self) -> Option<&mut dyn Observer> {
        Some(self)
    }
}
