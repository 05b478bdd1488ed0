//! The descriptor of a compute queue.

use kfd_abi::{Generation, GpuAddr, Target};

use super::{Checked, Error, Mqd, Ring, base, check_address, fitting, log2_dwords, word};
use crate::sys::mqd::{
    KFD_PIPE_PRIORITY_CS_MEDIUM, v9_mqd, v10_compute_mqd, v11_compute_mqd, v12_compute_mqd,
};
use crate::{PAGE_BYTES, unlisted};

// A test finds these fields in the same place on every target.
kfd_regs::registers! {
    for GFX1013;
    CP_HQD_EOP_CONTROL { EOP_SIZE }
    CP_HQD_IB_CONTROL { MIN_IB_AVAIL_SIZE, IB_EXE_DISABLE }
    CP_HQD_PERSISTENT_STATE { PRELOAD_REQ, PRELOAD_SIZE }
    CP_HQD_PQ_CONTROL { QUEUE_SIZE, RPTR_BLOCK_SIZE, UNORD_DISPATCH, PRIV_STATE, KMD_QUEUE }
    CP_HQD_PQ_DOORBELL_CONTROL { DOORBELL_OFFSET, DOORBELL_EN }
    CP_HQD_QUANTUM { QUANTUM_EN, QUANTUM_SCALE, QUANTUM_DURATION }
    CP_HQD_VMID { VMID }
    CP_MQD_CONTROL { PRIV_STATE }
}

/// Where the parts of a compute queue are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ComputeQueue {
    /// The packets.
    pub ring: Ring,
    /// Where the descriptor itself will be, in VMID 0: a multiple of 256.
    pub descriptor: GpuAddr,
    /// The end-of-pipe buffer, in which the engine keeps pending releases: a multiple of 256.
    pub eop: GpuAddr,
    /// Its size: a power of two, from 256 bytes. No more than 8 KiB of it are used.
    pub eop_bytes: u32,
}

impl ComputeQueue {
    /// With one page as its end-of-pipe buffer.
    pub const fn new(ring: Ring, descriptor: GpuAddr, eop: GpuAddr) -> Self {
        Self { ring, descriptor, eop, eop_bytes: PAGE_BYTES as u32 }
    }

    pub(super) fn describe(&self, target: Target) -> Result<Mqd, Error> {
        let generation = target.properties()?.generation;
        let ring = &self.ring;
        let Checked { base: ring_base, log2_dwords: ring_size, read_pointer, write_pointer } =
            ring.check()?;
        let descriptor = check_address("the descriptor", self.descriptor, 256)?;
        let eop_base = base("the end-of-pipe buffer", self.eop)?;
        let eop_size = log2_dwords("the end-of-pipe buffer's size", self.eop_bytes, 256)? - 1;
        let vmid = fitting("the VMID", ring.vmid.into(), CP_HQD_VMID::VMID)?;
        let doorbell = ring.doorbell.dword_index();
        let doorbell = fitting(
            "the doorbell's dword index",
            doorbell,
            CP_HQD_PQ_DOORBELL_CONTROL::DOORBELL_OFFSET,
        )?;

        let preload_size = unlisted::PRELOAD_SIZES[usize::from(generation >= Generation::Gfx11)];
        let persistent_state = word(&[
            (CP_HQD_PERSISTENT_STATE::PRELOAD_REQ, 1),
            (CP_HQD_PERSISTENT_STATE::PRELOAD_SIZE, preload_size),
        ]);
        let pq_control = word(&[
            (CP_HQD_PQ_CONTROL::QUEUE_SIZE, ring_size - 1),
            (CP_HQD_PQ_CONTROL::RPTR_BLOCK_SIZE, unlisted::RPTR_BLOCK_SIZE),
            (CP_HQD_PQ_CONTROL::UNORD_DISPATCH, 1),
            (CP_HQD_PQ_CONTROL::PRIV_STATE, ring.privileged.into()),
            (CP_HQD_PQ_CONTROL::KMD_QUEUE, ring.privileged.into()),
        ]);
        let doorbell_control = word(&[
            (CP_HQD_PQ_DOORBELL_CONTROL::DOORBELL_OFFSET, doorbell),
            (CP_HQD_PQ_DOORBELL_CONTROL::DOORBELL_EN, 1),
        ]);
        let ib_control = word(&[
            (CP_HQD_IB_CONTROL::MIN_IB_AVAIL_SIZE, unlisted::MIN_IB_AVAIL_SIZE),
            (CP_HQD_IB_CONTROL::IB_EXE_DISABLE, (generation == Generation::Gfx9).into()),
        ]);
        let quantum = word(&[
            (CP_HQD_QUANTUM::QUANTUM_EN, 1),
            (CP_HQD_QUANTUM::QUANTUM_SCALE, 1),
            (CP_HQD_QUANTUM::QUANTUM_DURATION, 1),
        ]);
        let eop_control =
            word(&[(CP_HQD_EOP_CONTROL::EOP_SIZE, eop_size.min(unlisted::MAX_EOP_SIZE))]);

        // The structs share these members' names, but nothing promises that they share their places.
        macro_rules! describe {
            ($layout:ident, $status:ident $(, $more_engines:ident)*) => {{
                use $layout::*;
                let mut mqd = Mqd::zeroed(SIZE);
                mqd.hqd = Some([cp_mqd_base_addr_lo, cp_hqd_pq_wptr_hi]);
                mqd.set(header, unlisted::MQD_HEADER);
                mqd.set(compute_pipelinestat_enable, 1);
                for engine in [
                    compute_static_thread_mgmt_se0,
                    compute_static_thread_mgmt_se1,
                    compute_static_thread_mgmt_se2,
                    compute_static_thread_mgmt_se3,
                    $($more_engines,)*
                ] {
                    mqd.set(engine, u32::MAX);
                }
                mqd.set_pair(cp_mqd_base_addr_lo, cp_mqd_base_addr_hi, descriptor);
                mqd.set_pair(cp_hqd_pq_base_lo, cp_hqd_pq_base_hi, ring_base);
                mqd.set_pair(cp_hqd_pq_rptr_report_addr_lo, cp_hqd_pq_rptr_report_addr_hi, read_pointer);
                mqd.set_pair(cp_hqd_pq_wptr_poll_addr_lo, cp_hqd_pq_wptr_poll_addr_hi, write_pointer);
                mqd.set_pair(cp_hqd_eop_base_addr_lo, cp_hqd_eop_base_addr_hi, eop_base);
                mqd.set(cp_hqd_vmid, vmid);
                mqd.set(cp_hqd_persistent_state, persistent_state);
                mqd.set(cp_hqd_pipe_priority, KFD_PIPE_PRIORITY_CS_MEDIUM);
                mqd.set(cp_hqd_quantum, quantum);
                mqd.set(cp_hqd_pq_doorbell_control, doorbell_control);
                mqd.set(cp_hqd_pq_control, pq_control);
                mqd.set(cp_hqd_ib_control, ib_control);
                mqd.set($status, unlisted::SET_UP_DISPATCH_PTR);
                mqd.set(cp_mqd_control, word(&[(CP_MQD_CONTROL::PRIV_STATE, 1)]));
                mqd.set(cp_hqd_eop_control, eop_control);
                mqd
            }};
            ($layout:ident with eight engines) => {
                describe!(
                    $layout,
                    cp_hqd_hq_status0,
                    compute_static_thread_mgmt_se4,
                    compute_static_thread_mgmt_se5,
                    compute_static_thread_mgmt_se6,
                    compute_static_thread_mgmt_se7
                )
            };
        }
        Ok(match (generation, crate::processor(target)) {
            // Their members for the further engines say how work is shared among XCCs.
            (_, Target::GFX942 | Target::GFX950) => {
                let mut mqd = describe!(v9_mqd with eight engines);
                mqd.set(v9_mqd::compute_current_logic_xcc_id, 0);
                mqd.set(v9_mqd::compute_tg_chunk_size, 0);
                mqd.set(v9_mqd::cp_mqd_stride_size, v9_mqd::SIZE as u32);
                mqd
            }
            (Generation::Gfx9, _) => describe!(v9_mqd with eight engines),
            (Generation::Gfx10 | Generation::Gfx10_3, _) => {
                describe!(v10_compute_mqd, cp_hqd_hq_scheduler0)
            }
            (Generation::Gfx11, _) => describe!(v11_compute_mqd with eight engines),
            _ => describe!(v12_compute_mqd with eight engines),
        })
    }
}
