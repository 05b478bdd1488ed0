//! Words for the topology's numbers and bits.

use kfd_abi::sysfs::*;
use kfd_hal::{Cache, Link, MemoryBank, NodeProperties};

fn set_bits<T: Copy + Into<u64>>(value: T, names: &[(T, &'static str)]) -> Vec<&'static str> {
    names
        .iter()
        .filter(|&&(bit, _)| value.into() & bit.into() != 0)
        .map(|&(_, name)| name)
        .collect()
}

pub(super) fn pci_address(properties: &NodeProperties) -> String {
    let [function_and_device, bus, ..] = properties.location_id.to_le_bytes();
    let (device, function) = (function_and_device >> 3, function_and_device & 7);
    format!("{:04x}:{bus:02x}:{device:02x}.{function}", properties.domain)
}

pub(super) fn heap(bank: &MemoryBank) -> &'static str {
    match bank.heap_type {
        HSA_MEM_HEAP_TYPE_SYSTEM => "system",
        HSA_MEM_HEAP_TYPE_FB_PUBLIC => "public VRAM",
        HSA_MEM_HEAP_TYPE_FB_PRIVATE => "private VRAM",
        HSA_MEM_HEAP_TYPE_GPU_GDS => "GDS",
        HSA_MEM_HEAP_TYPE_GPU_LDS => "LDS",
        HSA_MEM_HEAP_TYPE_GPU_SCRATCH => "scratch",
        _ => "unknown",
    }
}

pub(super) fn bank_flags(bank: &MemoryBank) -> Vec<&'static str> {
    let names =
        [(HSA_MEM_FLAGS_HOT_PLUGGABLE, "hot-plug"), (HSA_MEM_FLAGS_NON_VOLATILE, "non-volatile")];
    set_bits(bank.flags, &names)
}

pub(super) fn cache_kind(cache: &Cache) -> &'static str {
    match (cache.kind & HSA_CACHE_TYPE_DATA != 0, cache.kind & HSA_CACHE_TYPE_INSTRUCTION != 0) {
        (true, true) => "unified",
        (true, false) => "data",
        (false, true) => "instruction",
        (false, false) => "unknown",
    }
}

pub(super) fn link_kind(link: &Link) -> &'static str {
    match link.kind {
        HSA_IOLINK_TYPE_HYPERTRANSPORT => "HyperTransport",
        HSA_IOLINK_TYPE_PCIEXPRESS => "PCIe",
        HSA_IOLINK_TYPE_AMBA => "AMBA",
        HSA_IOLINK_TYPE_MIPI => "MIPI",
        HSA_IOLINK_TYPE_QPI_1_1 => "QPI",
        HSA_IOLINK_TYPE_RAPID_IO => "RapidIO",
        HSA_IOLINK_TYPE_INFINIBAND => "InfiniBand",
        HSA_IOLINK_TYPE_XGMI => "XGMI",
        HSA_IOLINK_TYPE_XGOP => "XGOP",
        HSA_IOLINK_TYPE_GZ => "Gen-Z",
        HSA_IOLINK_TYPE_ETHERNET_RDMA => "Ethernet RDMA",
        HSA_IOLINK_TYPE_RDMA_OTHER => "RDMA",
        _ => "other",
    }
}

/// What a link can do. Its flags list what it cannot, and mean nothing unless enabled.
pub(super) fn link_abilities(link: &Link) -> Vec<&'static str> {
    let abilities = [
        (link.flags & HSA_IOLINK_FLAGS_NON_COHERENT == 0, "coherent"),
        (link.has_atomics(), "atomics"),
        (link.flags & HSA_IOLINK_FLAGS_NO_PEER_TO_PEER_DMA == 0, "peer DMA"),
    ];
    let enabled = link.flags & HSA_IOLINK_FLAGS_ENABLED != 0;
    abilities.into_iter().filter(|&(able, _)| enabled && able).map(|(_, name)| name).collect()
}

pub(super) fn capabilities(properties: &NodeProperties) -> Vec<&'static str> {
    let first = [
        (HSA_CAP_SVMAPI_SUPPORTED, "SVM"),
        (HSA_CAP_SRAM_EDCSUPPORTED, "SRAM ECC"),
        (HSA_CAP_MEM_EDCSUPPORTED, "memory ECC"),
        (HSA_CAP_RASEVENTNOTIFY, "RAS events"),
        (HSA_CAP_FLAGS_COHERENTHOSTACCESS, "coherent host access"),
        (HSA_CAP_PER_QUEUE_RESET_SUPPORTED, "compute queue reset"),
    ];
    let second = [(HSA_CAP2_PER_SDMA_QUEUE_RESET_SUPPORTED, "SDMA queue reset")];
    [set_bits(properties.capability, &first), set_bits(properties.capability2, &second)].concat()
}

pub(super) fn debug_features(properties: &NodeProperties) -> Vec<&'static str> {
    let capabilities = [
        (HSA_CAP_TRAP_DEBUG_SUPPORT, "traps"),
        (HSA_CAP_TRAP_DEBUG_FIRMWARE_SUPPORTED, "firmware support"),
        (HSA_CAP_TRAP_DEBUG_PRECISE_MEMORY_OPERATIONS_SUPPORTED, "precise memory"),
        (HSA_CAP_TRAP_DEBUG_PRECISE_ALU_OPERATIONS_SUPPORTED, "precise ALU"),
        (HSA_CAP_TRAP_DEBUG_WAVE_LAUNCH_TRAP_OVERRIDE_SUPPORTED, "trap override"),
        (HSA_CAP_TRAP_DEBUG_WAVE_LAUNCH_MODE_SUPPORTED, "launch mode"),
    ];
    let debug = [
        (HSA_DBG_DISPATCH_INFO_ALWAYS_VALID, "dispatch info always valid"),
        (HSA_DBG_WATCHPOINTS_EXCLUSIVE, "exclusive watchpoints"),
    ];
    [set_bits(properties.capability, &capabilities), set_bits(properties.debug_prop, &debug)]
        .concat()
}

/// The driver gives the logarithm of their number.
pub(super) fn watchpoints(properties: &NodeProperties) -> u32 {
    let logarithm = (properties.capability & HSA_CAP_WATCH_POINTS_TOTALBITS_MASK)
        >> HSA_CAP_WATCH_POINTS_TOTALBITS_SHIFT;
    u32::from(properties.capability & HSA_CAP_WATCH_POINTS_SUPPORTED != 0) << logarithm
}
