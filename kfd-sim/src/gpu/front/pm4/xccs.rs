//! PM4 on an AQL queue, where every XCC reads every packet unless PRED_EXEC excludes it.
//!
//! The model runs a packet once, for all the XCCs that would. These checks find where that differs.

use kfd_abi::GpuAddr;
use kfd_pm4::{Packet, PredExec};

use crate::Cause;
use crate::gpu::queue::Turn;
use crate::hazards::Xccs;
use crate::sync::lock;

/// The XCCs that execute what `packet` guards.
pub(super) fn selected(turn: &mut Turn<'_>, packet: &PredExec) -> Xccs {
    if !turn.port.device.node.chip.has_xccs() {
        turn.port.hazard(
            Cause::UnreliablePacket,
            "compute queues are known to take PRED_EXEC only on gfx942 and gfx950; leave it out",
        );
    }
    Xccs(turn.port.xccs().0 & packet.control.virtual_xcc_id_select() as u8)
}

pub(super) fn check_happens_once(turn: &mut Turn<'_>, action: &str) {
    let count = turn.port.xccs().count();
    if count > 1 {
        let message = format!("each of {count} XCCs {action}; guard the packet with PRED_EXEC");
        turn.port.hazard(Cause::WrongXccs, message);
    }
}

/// An XCC's pipe holds only its own waves.
pub(super) fn check_covers_launches(turn: &mut Turn<'_>) {
    let xccs = turn.port.xccs();
    if lock(&turn.queue.launches).iter().any(|launch| !launch.xccs().without(xccs).is_empty()) {
        turn.port.hazard(
            Cause::MissingBarrier,
            "this waits for its own XCC's waves, but a dispatch runs on others too; move it to a later packet with the barrier bit",
        );
    }
}

/// `init_mqd_v9_4_3` sets `compute_tg_chunk_size`, so that an XCC starts only its share of a grid.
pub(super) fn check_dispatch(turn: &mut Turn<'_>, uses_scratch: bool) {
    let (all, xccs) = (turn.queue.xccs(), turn.port.xccs());
    if xccs != all {
        turn.port.hazard(
            Cause::WrongXccs,
            "the XCCs that PRED_EXEC excludes never start their share of the workgroups; leave a dispatch and its registers unguarded, or send a dispatch packet",
        );
    } else if uses_scratch && xccs.count() > 1 {
        turn.port.hazard(
            Cause::WrongScratch,
            "all XCCs have the same scratch base, and would overwrite each other's stacks; send a dispatch packet",
        );
    }
}

/// Follows the waits that only some XCCs make. The others run ahead of those.
#[derive(Debug, Default)]
pub(super) struct LoneWaits {
    /// There was one in the buffer at hand.
    in_buffer: bool,
    /// One since the last barrier bit was for something other than the queue's own release.
    for_others: bool,
    last_release: Option<GpuAddr>,
}

impl LoneWaits {
    pub(super) fn observe(&mut self, turn: &mut Turn<'_>, packet: &Packet<'_>) {
        let is_on_all = turn.port.xccs() == turn.queue.xccs();
        match packet {
            Packet::ReleaseMem(release) => self.last_release = Some(release.address),
            Packet::WaitRegMem(_) if is_on_all => *self = Self::default(),
            Packet::WaitRegMem(wait) => {
                self.in_buffer = true;
                self.for_others |= self.last_release != Some(wait.address);
            }
            Packet::DispatchDirect(_) | Packet::AcquireMem(_) if is_on_all => {
                report_if(turn, self.in_buffer || self.for_others);
            }
            _ => {}
        }
    }

    pub(super) fn start_packet(
        &mut self,
        turn: &mut Turn<'_>,
        has_barrier: bool,
        dispatches: bool,
    ) {
        (self.in_buffer, self.last_release) = (false, None);
        self.for_others &= !has_barrier;
        report_if(turn, self.for_others && dispatches);
    }
}

fn report_if(turn: &mut Turn<'_>, is_ahead: bool) {
    if is_ahead {
        turn.port.hazard(
            Cause::MissingBarrier,
            "the XCCs that PRED_EXEC excluded from a wait get here early; wait on all, or go on in a packet with the barrier bit",
        );
    }
}
