//! The cache bits of packets, and what they do.

use std::ops::Range;

use kfd_aql::Scope;
use kfd_pm4::layout::acquire_mem::CoherControl;
use kfd_pm4::{GcrControl, ReleaseEvent};

use super::Device;
use super::queue::Turn;
use crate::Cause;
use crate::hazards::Level;
use crate::sync::lock;

pub(super) const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// The value of a `*_RANGE` field for "the packet's range". The others cover at least as much.
const IN_RANGE: u32 = 2;

/// What to do to each cache, and at which addresses.
#[derive(Clone, Debug, Default)]
pub(super) struct CacheActions {
    instructions: bool,
    scalar: Option<Range<u64>>,
    vector: Option<Range<u64>>,
    l2: Option<Range<u64>>,
    write_back: Option<Range<u64>>,
    /// Whatever firmware does at agent scope so that the XCCs see each other's writes.
    acquires_siblings: bool,
    releases_to_siblings: bool,
}

impl CacheActions {
    /// ACQUIRE_MEM on GFX9.
    pub(super) fn from_coher(control: CoherControl, range: Range<u64>) -> Self {
        let when = |is_set: bool| is_set.then(|| range.clone());
        // With the metadata bit alone, the action leaves data where it is.
        let l2 = control.tc_action_ena()
            && (control.tc_wb_action_ena() || !control.tc_inv_metadata_action_ena());
        Self {
            instructions: control.sh_icache_action_ena(),
            scalar: when(control.sh_kcache_action_ena()),
            vector: when(control.tcl1_action_ena()),
            l2: when(l2),
            write_back: when(l2 || control.tc_wb_action_ena()),
            ..Self::default()
        }
    }

    /// ACQUIRE_MEM from GFX10, and SDMA's GCR_REQ.
    pub(super) fn from_gcr(device: &Device, control: GcrControl, range: Range<u64>) -> Self {
        let when = |is_set: bool, extent: u32| {
            is_set.then(|| if extent == IN_RANGE { range.clone() } else { EVERYWHERE })
        };
        // Vector loads pass GL1 too, but on GFX12 that is only a buffer.
        let vector = control.glv_inv() && (control.gl1_inv() || device.node.chip.is_gfx12());
        Self {
            instructions: control.gli_inv() != 0,
            scalar: when(control.glk_inv(), control.gl1_range()),
            vector: when(vector, control.gl1_range()),
            l2: when(control.gl2_inv(), control.gl2_range()),
            write_back: when(control.gl2_wb(), control.gl2_range()),
            ..Self::default()
        }
    }

    pub(super) fn from_release(device: &Device, event: ReleaseEvent) -> Self {
        let (scalar, vector, l2, write_back) = match event {
            ReleaseEvent::Gfx9(event) => {
                let l2 =
                    event.tc_action_en() && (event.tc_wb_action_en() || !event.tc_md_action_en());
                (false, event.tcl1_action_en(), l2, l2 || event.tc_wb_action_en())
            }
            ReleaseEvent::Gfx10(event) => {
                let chip = device.node.chip;
                let vector = event.glv_inv() && (event.gl1_inv() || chip.is_gfx12());
                (event.glk_inv() && chip.has_mes(), vector, event.gl2_inv(), event.gl2_wb())
            }
            _ => (false, false, false, false),
        };
        let [scalar, vector, l2, write_back] =
            [scalar, vector, l2, write_back].map(|is_set| is_set.then_some(EVERYWHERE));
        Self { scalar, vector, l2, write_back, ..Self::default() }
    }

    /// No scope touches the instruction cache: ROCr sends PM4 for that after it loads code.
    pub(super) fn from_acquire_scope(scope: Scope) -> Self {
        let from = |least| (scope >= least).then_some(EVERYWHERE);
        Self {
            scalar: from(Scope::Agent),
            vector: from(Scope::Agent),
            l2: from(Scope::System),
            acquires_siblings: scope >= Scope::Agent,
            ..Self::default()
        }
    }

    pub(super) fn from_release_scope(scope: Scope) -> Self {
        Self {
            write_back: (scope >= Scope::System).then_some(EVERYWHERE),
            releases_to_siblings: scope >= Scope::Agent,
            ..Self::default()
        }
    }

    pub(super) fn writes_back(&self) -> bool {
        self.write_back.is_some()
    }

    /// Acts on the XCCs that execute the packet at hand.
    pub(super) fn apply(&self, turn: &mut Turn<'_>) {
        let (gpus, device, xccs) = (turn.port.gpus, turn.port.device, turn.port.xccs());
        turn.done.l2_write_backs += u64::from(self.write_back.is_some());
        turn.done.l2_invalidations += u64::from(self.l2.is_some());
        let ignored = lock(&device.ignored_actions);
        let works = |prevented: Cause| !ignored.contains(&prevented);
        if let Some(range) = self.write_back.as_ref().filter(|_| works(Cause::MissingRelease)) {
            device.write_back(gpus, xccs, range);
        }
        if self.releases_to_siblings && works(Cause::MissingRelease) {
            device.unreleased.release_to_siblings(device.races.tick());
        }
        let siblings = if self.acquires_siblings { Some(EVERYWHERE) } else { self.l2.clone() };
        for (level, range, prevented) in [
            (Level::L2, &self.l2, Cause::StaleL2),
            (Level::Sibling, &siblings, Cause::StaleL2),
            (Level::Vector, &self.vector, Cause::StaleVectorCache),
            (Level::Scalar, &self.scalar, Cause::StaleScalarCache),
        ] {
            if let Some(range) = range.as_ref().filter(|_| works(prevented)) {
                device.caches.invalidate_range(xccs, level, range);
            }
        }
        if self.instructions && works(Cause::StaleInstructionCache) {
            device.invalidate_instructions(xccs);
        }
    }
}
