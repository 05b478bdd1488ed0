//! Counts of work.

/// The work that all GPUs have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// AQL, PM4 and SDMA packets, padding included.
    pub packets: u64,
    /// Dwords consumed from rings, which leaves out indirect buffers.
    pub ring_dwords: u64,
    /// Dispatches started.
    pub dispatches: u64,
    /// Workgroups finished.
    pub workgroups: u64,
    /// Instructions executed, counted once for each wave.
    pub wave_instructions: u64,
    /// The same, times each wave's width.
    pub lane_instructions: u64,
    /// Bytes copied or filled by SDMA engines.
    pub sdma_bytes: u64,
    /// Bytes copied or filled by compute queues' DMA_DATA packets.
    pub cp_dma_bytes: u64,
    /// Packets that write L2 back, on one XCC or all. For AQL, releases at system scope.
    pub l2_write_backs: u64,
    /// Packets that invalidate L2, on one XCC or all. For AQL, acquires at system scope.
    pub l2_invalidations: u64,
    /// Interrupts raised, dropped ones included.
    pub interrupts: u64,
}
