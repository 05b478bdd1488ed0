//! PM4 on an AQL queue, where every XCC reads every packet unless PRED_EXEC excludes it.
//!
//! The model runs a packet once, for all the XCCs that would. These checks find where that differs.

use kfd_pm4::PredExec;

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
