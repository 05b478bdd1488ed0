//! The descriptor of a copy queue.

use kfd_abi::{Generation, Target};

use super::{Checked, Error, Mqd, Ring, fitting, word};
use crate::sys::mqd::{v9_sdma_mqd, v10_sdma_mqd, v11_sdma_mqd, v12_sdma_mqd};
use crate::unlisted;

// A test finds these fields in the same place on every target, under that target's names.
kfd_regs::registers! {
    for GFX1100;
    SDMA0_QUEUE0_DOORBELL { ENABLE }
    SDMA0_QUEUE0_DOORBELL_OFFSET { OFFSET }
    SDMA0_QUEUE0_IB_CNTL { SWITCH_INSIDE_IB }
    SDMA0_QUEUE0_RB_CNTL {
        RB_SIZE, RB_PRIV, RB_VMID, RPTR_WRITEBACK_ENABLE, RPTR_WRITEBACK_TIMER, F32_WPTR_POLL_ENABLE
    }
    SDMA0_QUEUE0_SCHEDULE_CNTL { CONTEXT_QUANTUM }
}

/// Where the parts of a copy queue are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SdmaQueue {
    /// The packets. Before GFX11 the descriptor does not hold the write pointer's address.
    pub ring: Ring,
    /// The copy engine.
    pub engine: u32,
    /// Which of that engine's queues.
    pub queue: u32,
}

impl SdmaQueue {
    /// A queue of one engine.
    pub const fn new(ring: Ring, engine: u32, queue: u32) -> Self {
        Self { ring, engine, queue }
    }

    pub(super) fn describe(&self, target: Target) -> Result<Mqd, Error> {
        let generation = target.properties()?.generation;
        let ring = &self.ring;
        let Checked { base, log2_dwords, read_pointer, write_pointer } = ring.check()?;
        let vmid = fitting("the VMID", ring.vmid.into(), SDMA0_QUEUE0_RB_CNTL::RB_VMID)?;
        let doorbell = ring.doorbell.dword_index();
        let doorbell =
            fitting("the doorbell's dword index", doorbell, SDMA0_QUEUE0_DOORBELL_OFFSET::OFFSET)?;

        let rb_cntl = word(&[
            (SDMA0_QUEUE0_RB_CNTL::RB_SIZE, log2_dwords),
            (SDMA0_QUEUE0_RB_CNTL::RB_VMID, vmid),
            (SDMA0_QUEUE0_RB_CNTL::RB_PRIV, ring.privileged.into()),
            (SDMA0_QUEUE0_RB_CNTL::RPTR_WRITEBACK_ENABLE, 1),
            (SDMA0_QUEUE0_RB_CNTL::RPTR_WRITEBACK_TIMER, unlisted::SDMA_RPTR_WRITEBACK_TIMER),
            (SDMA0_QUEUE0_RB_CNTL::F32_WPTR_POLL_ENABLE, (generation >= Generation::Gfx11).into()),
        ]);
        let switches = matches!(generation, Generation::Gfx9 | Generation::Gfx12);
        let ib_cntl = word(&[(SDMA0_QUEUE0_IB_CNTL::SWITCH_INSIDE_IB, switches.into())]);
        let quantum =
            word(&[(SDMA0_QUEUE0_SCHEDULE_CNTL::CONTEXT_QUANTUM, unlisted::SDMA_QUANTUM)]);

        macro_rules! describe {
            ($layout:ident) => {{
                use $layout::*;
                let mut mqd = Mqd::zeroed(SIZE);
                mqd.set(sdmax_rlcx_rb_cntl, rb_cntl);
                mqd.set_pair(sdmax_rlcx_rb_base, sdmax_rlcx_rb_base_hi, base);
                mqd.set_pair(sdmax_rlcx_rb_rptr_addr_lo, sdmax_rlcx_rb_rptr_addr_hi, read_pointer);
                mqd.set(sdmax_rlcx_ib_cntl, ib_cntl);
                mqd.set(sdmax_rlcx_doorbell, word(&[(SDMA0_QUEUE0_DOORBELL::ENABLE, 1)]));
                mqd.set(
                    sdmax_rlcx_doorbell_offset,
                    word(&[(SDMA0_QUEUE0_DOORBELL_OFFSET::OFFSET, doorbell)]),
                );
                mqd.set(sdmax_rlcx_dummy_reg, unlisted::SDMA_DUMMY);
                mqd.set(sdma_engine_id, self.engine);
                mqd.set(sdma_queue_id, self.queue);
                mqd
            }};
            ($layout:ident that polls) => {{
                use $layout::*;
                let mut mqd = describe!($layout);
                mqd.set_pair(
                    sdmax_rlcx_rb_wptr_poll_addr_lo,
                    sdmax_rlcx_rb_wptr_poll_addr_hi,
                    write_pointer,
                );
                mqd.set(sdmax_rlcx_sched_cntl, quantum);
                mqd
            }};
        }
        Ok(match generation {
            Generation::Gfx9 => describe!(v9_sdma_mqd),
            Generation::Gfx10 | Generation::Gfx10_3 => describe!(v10_sdma_mqd),
            Generation::Gfx11 => describe!(v11_sdma_mqd that polls),
            _ => describe!(v12_sdma_mqd that polls),
        })
    }
}
