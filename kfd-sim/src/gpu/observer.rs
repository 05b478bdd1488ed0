//! Showing a workgroup's steps to the checks and the profiler.

use std::sync::atomic::Ordering::Relaxed;

use kfd_sim_isa::{
    Blank, BusError, LINE_BYTES, Lanes, Observer, Provenance, Segment, Sweep, Synchronisation, Use,
    Verb,
};

use super::bus::ShaderBus;
use super::port::{Port, Route};
use crate::checks::Written;
use crate::checks::races::{self, Finding, Located};
use crate::memory::{Domain, POISON};
use crate::{Cause, Check, Report};

/// What the checks keep for one workgroup.
#[derive(Debug, Default)]
pub(super) struct GroupChecks {
    pub(super) id: [u32; 3],
    /// The interpreter follows its blank bytes.
    pub(super) is_followed: bool,
    /// The load at hand reaches out of its buffer.
    pub(super) has_overhung: bool,
    /// The loads at hand are known to race with nothing.
    pub(super) is_admitted: bool,
    pub(super) written: Written,
    pub(super) races: Option<Box<races::Group>>,
}

impl races::Memory for Port<'_> {
    #[inline]
    fn locate(&mut self, address: u64) -> Option<Located> {
        let mapping = self.mapping(address, "an access to").ok()?;
        if mapping.memory.pages().is_some_and(|pages| pages.is_event_page.load(Relaxed)) {
            return None;
        }
        let is_on_host = mapping.memory.domain() == Domain::System && mapping.is_host_visible();
        Some(Located { physical: mapping.physical(address), is_cached: mapping.cached, is_on_host })
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) {
        // If this fails, so does the access.
        let _ = Port::read(self, Route::Unwatched, address, bytes);
    }

    fn marks_atomic_stores(&self) -> bool {
        self.has_xccs() || self.device.node.chip.is_gfx12()
    }

    fn has_xccs(&self) -> bool {
        self.device.node.chip.has_xccs()
    }
}

impl ShaderBus<'_> {
    fn unwritten(&mut self, segment: Segment, line: u64) -> u64 {
        let unwritten = &self.port.gpus.checker.unwritten;
        match segment {
            Segment::Global => {
                self.port.mapping(line, "a read of").map_or(0, |it| unwritten.in_line(it, line))
            }
            _ => self.group.written.unwritten(segment, line),
        }
    }

    /// Returns whether a load met unwritten bytes.
    fn check_init(&mut self, lanes: &Lanes<'_>) -> Result<bool, BusError> {
        if !lanes.verb.writes() {
            return Ok(lanes
                .lines
                .iter()
                .any(|it| self.unwritten(lanes.segment, it.address) & it.bytes != 0));
        }
        if lanes.verb == Verb::Update {
            self.check_updated(lanes)?;
        }
        let unwritten = &self.port.gpus.checker.unwritten;
        if lanes.segment != Segment::Global {
            let end = if lanes.segment == Segment::Lds { lanes.lds.len() as u64 } else { u64::MAX };
            for line in lanes.lines.iter().filter(|it| it.address < end) {
                self.group.written.store(lanes.segment, line.address, line.bytes);
            }
            return Ok(false);
        }
        for &line in lanes.lines {
            self.port
                .mapping(line.address, "a write to")
                .into_iter()
                .for_each(|it| unwritten.store(it, line.address, line.bytes));
        }
        let stored = lanes
            .stored
            .get(..lanes.bytes * (64 - lanes.active.leading_zeros()) as usize)
            .unwrap_or_default();
        if lanes.is_defined
            && lanes.verb == Verb::Store
            && crate::checks::Unwritten::resembles_poison(stored)
        {
            for (lane, address) in lanes.each() {
                let bytes = &stored[lane * lanes.bytes..][..lanes.bytes];
                self.port
                    .mapping(address, "a write to")
                    .into_iter()
                    .for_each(|it| unwritten.store_data(it, address, bytes));
            }
        }
        Ok(false)
    }

    /// An atomic may work on a word of which only its own part has been written.
    fn check_updated(&mut self, lanes: &Lanes<'_>) -> Result<(), BusError> {
        let blank = lanes.each().find(|&(_, address)| {
            let unwritten = self.unwritten(lanes.segment, address - address % LINE_BYTES);
            (unwritten >> (address % LINE_BYTES)).trailing_ones() as usize >= lanes.bytes
        });
        let Some((_, address)) = blank else { return Ok(()) };
        let (segment, pc, wave) = (lanes.segment, lanes.pc(), lanes.wave());
        let from = Provenance {
            blank: Blank::Unwritten,
            segment,
            address,
            pc,
            wave,
            lane: None,
            is_computed: true,
        };
        self.raise(self.blank_used(Use::Atomic, &from).at_site(&lanes.site(address)))
    }

    fn admit_to_lds(&mut self, wave: u32, sweep: &Sweep, has_init: bool) -> bool {
        let written = &mut self.group.written;
        for (line, bytes, _) in sweep.lines().filter(|_| has_init) {
            if sweep.writes() {
                written.store(Segment::Lds, line, bytes);
            } else if written.unwritten(Segment::Lds, line) & bytes != 0 {
                return false;
            }
        }
        self.group.races.as_mut().is_none_or(|group| group.admit_to_lds(wave, sweep))
    }

    fn admit_globally(&mut self, wave: u32, sweep: &Sweep, has_init: bool) -> bool {
        let (extent, writes, checker) = (sweep.extent(), sweep.writes(), &self.port.gpus.checker);
        if self.trespass(extent.clone(), writes).is_some() {
            return false;
        }
        let mapping = self.port.mapping(extent.start, "an access to").ok();
        let Some(mapping) = mapping.filter(|it| extent.end <= it.end && (it.writable || !writes))
        else {
            return false;
        };
        for (line, bytes, _) in sweep.lines().filter(|_| has_init) {
            if writes {
                checker.unwritten.store(mapping, line, bytes);
            } else if checker.unwritten.in_line(mapping, line) & bytes != 0 {
                return false;
            }
        }
        let races = self.group.races.as_mut();
        races.is_none_or(|group| checker.races.admit((group, wave), sweep, &mut self.port))
    }

    fn check_races(&mut self, lanes: &Lanes<'_>) -> Result<(), BusError> {
        let Some(group) = &mut self.group.races else { return Ok(()) };
        match self.port.gpus.checker.races.access(group, lanes, &mut self.port) {
            None => {
                let mut hazards = std::mem::take(&mut self.after_races).into_iter();
                hazards.try_for_each(|(site, report)| self.raise(report.at_site(&site)))
            }
            Some(Finding::Race(race)) => {
                self.after_races.clear();
                let report = self.race(&race, lanes.segment, self.group.id);
                self.raise(report.at_site(&lanes.site(race.address)))
            }
            Some(Finding::Limit) => self.raise(race_limit()),
        }
    }
}

pub(super) fn race_limit() -> Box<Report> {
    let message = format!(
        "a race check of this much work: it keeps at most {} GiB, for 2^32 workgroups, until the GPU is idle; check a smaller problem",
        races::MAX_BYTES >> 30
    );
    Report::new(Cause::CheckLimit, message)
}

impl Observer for ShaderBus<'_> {
    fn instruction(&mut self, pc: u64, mnemonic: &'static str, lanes: u64) {
        self.group.is_admitted = false;
        if self.port.gpus.options().profiles {
            self.tally.instruction(pc, mnemonic, lanes, 32 << u8::from(self.launch.is_wave64()));
        }
    }

    fn admit(&mut self, wave: u32, sweeps: &[Sweep], stored: &[u32]) -> bool {
        let has_init = self.port.gpus.options().checks(Check::Init);
        let is_admitted = !(has_init && stored.contains(&POISON))
            && sweeps.iter().all(|sweep| match sweep.segment() {
                Segment::Lds => self.admit_to_lds(wave, sweep, has_init),
                _ => self.admit_globally(wave, sweep, has_init),
            });
        if let Some(group) = self.group.races.as_mut().filter(|_| is_admitted) {
            group.conclude(wave, sweeps);
        }
        self.group.is_admitted = is_admitted;
        is_admitted
    }

    fn access(&mut self, lanes: &Lanes<'_>) -> Result<bool, BusError> {
        let options = self.port.gpus.options();
        if options.profiles {
            self.tally.access(self.port.device.node.chip, lanes);
        }
        if lanes.segment != Segment::Scratch {
            self.check_races(lanes)?;
        }
        let met_unwritten = options.checks(Check::Init) && self.check_init(lanes)?;
        Ok(std::mem::take(&mut self.group.has_overhung) || met_unwritten)
    }

    fn synchronise(&mut self, wave: u32, step: Synchronisation) {
        if let Some(group) = &mut self.group.races {
            self.port.gpus.checker.races.synchronise(group, wave, step);
        }
    }

    fn blanks(&mut self, segment: Segment, line: u64) -> [u64; 2] {
        let has_init = self.port.gpus.options().checks(Check::Init);
        let unwritten = if has_init { self.unwritten(segment, line) } else { 0 };
        if segment != Segment::Global || self.trespass(line..line + LINE_BYTES, false).is_none() {
            return [unwritten, 0];
        }
        let outside = (0..LINE_BYTES)
            .filter(|byte| self.trespass(line + byte..line + byte + 1, false).is_some());
        [unwritten, outside.map(|byte| 1 << byte).sum()]
    }

    fn peek(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        self.port.read(Route::Unwatched, address, bytes).is_ok()
    }
}
