//! The `memory` check on the bus, and the wording of what every check finds.

use std::ops::Range;

use kfd_sim_isa::{Access, Blank, BusError, Hazard, Path, Provenance, Segment, Use};
use zerocopy::IntoBytes;

use super::bus::ShaderBus;
use super::port::Route;
use crate::checks::races::Race;
use crate::checks::{Allowed, Trespass, count};
use crate::sync::read;
use crate::{Cause, Report};

/// How many ranges a turn remembers to be allowed.
pub(super) const RECENT_RANGES: usize = 6;

/// What an access does, for the `memory` check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Load,
    Store,
    Atomic,
}

impl ShaderBus<'_> {
    /// Checks the `len` bytes at `address`, which neighbouring lanes touch.
    #[inline(always)]
    pub(super) fn check_bounds(
        &mut self,
        access: &Access<'_>,
        address: u64,
        len: u64,
        touch: Touch,
    ) -> Result<(), BusError> {
        let is_known = self.allowed.iter().any(|it| it.covers(address, len, touch != Touch::Load));
        if is_known || access.path == Path::Scratch {
            return Ok(());
        }
        self.check_lanes(access, address..address.saturating_add(len), touch)
    }

    /// The first of these bytes that may not be touched. Those that fault are left to do so.
    pub(super) fn trespass(&mut self, bytes: Range<u64>, writes: bool) -> Option<Trespass> {
        let mut address = bytes.start;
        while address < bytes.end {
            let known = self.allowed.iter().find(|it| it.covers(address, 1, writes));
            address = match known {
                Some(allowed) => allowed.end,
                None => match self.judge(address, writes)? {
                    Ok(allowed) => allowed.end,
                    Err(trespass) => return Some(trespass),
                },
            };
        }
        None
    }

    fn judge(&mut self, address: u64, writes: bool) -> Option<Result<Allowed, Trespass>> {
        let mapped = self
            .port
            .mapping(address, "an access to")
            .ok()
            .filter(|it| it.writable || !writes)
            .map(|it| it.start..it.end)?;
        let allocations = read(&self.port.gpus.checker.allocations);
        let verdict = self.launch.subject.bounds.judge(&allocations, &mapped, address, writes);
        if let Ok(allowed) = verdict {
            self.allowed.rotate_right(1);
            self.allowed[0] = allowed;
        }
        Some(verdict)
    }

    #[inline(never)]
    fn check_lanes(
        &mut self,
        access: &Access<'_>,
        run: Range<u64>,
        touch: Touch,
    ) -> Result<(), BusError> {
        let writes = touch != Touch::Load;
        if self.trespass(run.clone(), writes).is_none() {
            return Ok(());
        }
        let width = access.bytes_per_lane().unwrap_or(run.end - run.start);
        for start in run.clone().step_by(width as usize) {
            let bytes = start..run.end.min(start + width);
            let Some(trespass) = self.trespass(bytes.clone(), writes) else { continue };
            let overhangs = trespass == Trespass::Outside
                && bytes.clone().any(|byte| self.trespass(byte..byte + 1, writes).is_none());
            match touch {
                // A compiler may load more than it needs, so only a use of the excess counts.
                Touch::Load if overhangs && self.group.is_followed => {
                    self.group.has_overhung = true
                }
                Touch::Load if overhangs => {
                    self.group.is_followed = true;
                    return Err(BusError::Overhang);
                }
                // An atomic on a byte or a half is done on its whole dword.
                Touch::Atomic if overhangs => {}
                _ => {
                    let report = self.trespassed(trespass, touch, bytes);
                    return self.raise(report.at_site(&access.site(start - run.start)));
                }
            }
        }
        Ok(())
    }

    fn trespassed(&self, trespass: Trespass, touch: Touch, bytes: Range<u64>) -> Box<Report> {
        let what = ["a read", "a write", "an atomic"][touch as usize];
        let what = format!("{what} of {}", count(bytes.end - bytes.start, "byte"));
        let place = self.describe(Segment::Global, bytes.clone());
        let (cause, message) = match trespass {
            Trespass::Outside => (Cause::OutOfBounds, format!("{what} reaches {place}")),
            Trespass::Freed => (Cause::UseAfterFree, format!("{what} reaches {place}")),
            Trespass::ReadOnly => (
                Cause::ReadOnlyArgument,
                format!("{what} reaches {place}, which was passed for reading; pass it as `&mut`"),
            ),
        };
        Report::new(cause, message).at_address(bytes.start)
    }

    /// Where in the launch's buffers these bytes of global memory are, if it can be said.
    pub(super) fn landmark(&self, bytes: Range<u64>) -> Option<String> {
        let allocations = read(&self.port.gpus.checker.allocations);
        self.launch.subject.bounds.describe(&allocations, &self.port.device.page_table, bytes)
    }

    pub(super) fn describe(&self, segment: Segment, bytes: Range<u64>) -> String {
        match segment {
            Segment::Global => {
                self.landmark(bytes).unwrap_or_else(|| "memory that is in no buffer".into())
            }
            Segment::Lds => format!("byte {} of LDS", bytes.start),
            Segment::Scratch => "a place on the stack".into(),
        }
    }

    /// Another instruction that a finding involves.
    fn other(&mut self, cause: Cause, message: &str, pc: u64, wave64: bool) -> Box<Report> {
        let mut words = [0; 4];
        let is_there = self.port.read(Route::Unwatched, pc, words.as_mut_bytes()).is_ok();
        let mut report = self.locate(Report::new(cause, message));
        report.instruction =
            is_there.then(|| self.port.device.node.shaders.disassemble(&words, wave64));
        (report.pc, report.packet) = (Some(pc), None);
        report.offset = Some(pc.wrapping_sub(self.launch.subject.entry) as i64);
        report
    }

    /// The report of a hazard that involves a second instruction, if this is one.
    pub(super) fn two_sided(&mut self, hazard: &Hazard) -> Option<Box<Report>> {
        let wave64 = self.launch.is_wave64();
        let (report, other) = match *hazard {
            Hazard::MissingWait { load, .. } => (
                Report::new(Cause::MissingWait, hazard.to_string()),
                self.other(Cause::MissingWait, "the load", load, wave64),
            ),
            Hazard::BlankUsed { usage, from } => {
                let report = self.blank_used(usage, &from);
                let mut load = self.other(report.cause, "the load", from.pc, wave64);
                (load.wave, load.lane) = (Some(from.wave), from.lane.map(u32::from));
                (report, load)
            }
            _ => return None,
        };
        Some(report.with_other(other))
    }

    pub(super) fn blank_used(&self, usage: Use, from: &Provenance) -> Box<Report> {
        let place = self.describe(from.segment, from.address..from.address + 1);
        let mut report = match from.blank {
            Blank::Unwritten => Report::new(
                Cause::Uninitialised,
                format!("a value that was never written {usage}; it comes from {place}"),
            ),
            Blank::Outside => Report::new(
                Cause::OutOfBounds,
                format!("a read reaches {place}, and what is there {usage}"),
            ),
        };
        report.address = (from.segment == Segment::Global).then_some(from.address);
        report
    }

    pub(super) fn race(&mut self, race: &Race, segment: Segment, group: [u32; 3]) -> Box<Report> {
        let (rival, remedy) = match (race.is_same_launch, race.group == group) {
            (true, true) => ("wave", "put a barrier between them"),
            (true, false) => ("workgroup", "use atomics, or a release and an acquire"),
            (false, _) => ("launch", "let one launch wait for the other"),
        };
        let ([own, theirs], place) =
            (race.accesses, self.describe(segment, race.address..race.address + 1));
        let message = format!("{own} races with {theirs} by another {rival}, at {place}; {remedy}");
        let mut other = self.other(Cause::Race, "the other access", race.pc, race.launch.wave64);
        (other.gpu, other.queue) = (Some(race.launch.gpu), Some(race.launch.queue));
        (other.workgroup, other.wave, other.lane) = (Some(race.group), Some(race.wave), race.lane);
        other.kernel = Some(race.launch.kernel.to_string());
        other.offset = Some(race.pc.wrapping_sub(race.launch.entry) as i64);
        let mut report = Report::new(Cause::Race, message).with_other(other);
        report.address = (segment == Segment::Global).then_some(race.address);
        report
    }
}
