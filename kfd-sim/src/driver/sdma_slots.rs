//! The SDMA queues of a GPU, which all processes share (`allocate_sdma_queue`).

use kfd_abi::ioctl::*;
use kfd_hal::Errno;

use super::{Outcome, refuse, require};
use crate::node::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) engine: u32,
    queue: u32,
}

/// The lowest free slot that the queue's type allows. Slots go round the engines, so an idle GPU's
/// first is on engine 0. Other processes hold the first `foreign` that are not `ours`.
pub(super) fn pick(
    node: &Node,
    args: &kfd_ioctl_create_queue_args,
    ours: &[Slot],
    foreign: u32,
) -> Outcome<Slot> {
    let plain = node.chip.sdma_engines;
    let all = plain + node.xgmi_sdma_engines();
    let engines = match (args.queue_type, args.sdma_engine_id) {
        (KFD_IOC_QUEUE_TYPE_SDMA, _) => 0..plain,
        (KFD_IOC_QUEUE_TYPE_SDMA_XGMI, _) => plain..all,
        (_, engine) => {
            require!(engine < all, EINVAL, "there is no SDMA engine {engine} among {all}");
            engine..engine + 1
        }
    };
    let slots = [0..plain, plain..all].into_iter().flat_map(|pool| {
        (0..node.chip.sdma_queues_per_engine())
            .flat_map(move |queue| pool.clone().map(move |engine| Slot { engine, queue }))
    });
    let mut free = slots.filter(|slot| !ours.contains(slot)).skip(foreign as usize);
    match free.find(|slot| engines.contains(&slot.engine)) {
        Some(slot) => Ok(slot),
        None => {
            refuse(Errno::ENOMEM, "no SDMA queue of this kind is free; all processes share them")
        }
    }
}
