//! The numbers that no header holds. Paths are in Linux 7.3, under `drivers/gpu/drm/amd`.

use kfd_abi::Target;

use crate::Member;

/// Each GC version and its target (`amdkfd/kfd_device.c`, `kgd2kfd_probe`).
pub(crate) const TARGETS: &[([u8; 3], Target)] = &[
    ([9, 0, 1], Target::GFX900),
    ([9, 1, 0], Target::GFX902),
    ([9, 2, 1], Target::GFX904),
    ([9, 2, 2], Target::GFX902),
    ([9, 3, 0], Target::GFX90C),
    ([9, 4, 0], Target::GFX906),
    ([9, 4, 1], Target::GFX908),
    ([9, 4, 2], Target::GFX90A),
    ([9, 4, 3], Target::GFX942),
    ([9, 4, 4], Target::GFX942),
    ([9, 5, 0], Target::GFX950),
    ([10, 1, 1], Target::GFX1012),
    ([10, 1, 2], Target::GFX1011),
    ([10, 1, 3], Target::GFX1013),
    ([10, 1, 4], Target::GFX1013),
    ([10, 1, 10], Target::GFX1010),
    ([10, 3, 0], Target::GFX1030),
    ([10, 3, 1], Target::GFX1033),
    ([10, 3, 2], Target::GFX1031),
    ([10, 3, 3], Target::GFX1035),
    ([10, 3, 4], Target::GFX1032),
    ([10, 3, 5], Target::GFX1034),
    ([10, 3, 6], Target::GFX1036),
    ([10, 3, 7], Target::GFX1036),
    ([11, 0, 0], Target::GFX1100),
    ([11, 0, 1], Target::GFX1103),
    ([11, 0, 2], Target::GFX1102),
    ([11, 0, 3], Target::GFX1101),
    ([11, 0, 4], Target::GFX1103),
    ([11, 5, 0], Target::GFX1150),
    ([11, 5, 1], Target::GFX1151),
    ([11, 5, 2], Target::GFX1152),
    ([11, 5, 3], Target::GFX1153),
    ([12, 0, 0], Target::GFX1200),
    ([12, 0, 1], Target::GFX1201),
];

// `amdgpu/amdgpu_discovery.c`: `amdgpu_discovery_reg_base_init` and `amdgpu_discovery_harvest_ip`.

/// The bits of a 64-bit segment base that are its dword address.
pub(crate) const WIDE_BASE_MASK: u32 = 0x3FFF_FFFF;
/// The harvest table counts from this GC version, and from this version of the table of blocks.
pub(crate) const FIRST_WITH_HARVEST: ([u8; 3], u32) = ([10, 2, 0], 3);

/// Some gfx1103 chips have this MP, whose registers are in segment 0 (`amdgpu/psp_v13_0.c`). The
/// target's header is that of the others, which have them in segment 1 (`amdgpu/psp_v13_0_4.c`).
pub(crate) const MP_IN_OTHER_SEGMENT: [u8; 3] = [13, 0, 11];

// `amdgpu/gmc_v9_0.c`: `gmc_v9_0_sw_init` and `gmc_v9_0_get_vm_pde`.

/// The targets whose hubs run in the mode "translate further".
pub(crate) const TRANSLATE_FURTHER: &[Target] =
    &[Target::GFX908, Target::GFX90A, Target::GFX942, Target::GFX950];
/// Bits of an address that index each level of tables.
pub(crate) const LEVEL_BITS: u32 = 9;
/// Bits of a virtual address, and of a physical one.
pub(crate) const ADDRESS_BITS: u32 = 48;
/// Low bits of a directory entry that are not the table's address.
pub(crate) const TABLE_ALIGNMENT_BITS: u32 = 6;

// `amdkfd/kfd_mqd_manager_v*.c`: `init_mqd`, `update_mqd` and `update_mqd_sdma`.

pub(crate) const MQD_HEADER: u32 = 0xC031_0800;
/// Before GFX11, and from it.
pub(crate) const PRELOAD_SIZES: [u32; 2] = [0x53, 0x55];
pub(crate) const RPTR_BLOCK_SIZE: u32 = 5;
pub(crate) const MIN_IB_AVAIL_SIZE: u32 = 3;
/// The largest `EOP_SIZE` that the hardware can count.
pub(crate) const MAX_EOP_SIZE: u32 = 0xA;
/// In `CP_HQD_HQ_STATUS0`: the command processor tells waves their dispatch's address.
pub(crate) const SET_UP_DISPATCH_PTR: u32 = 1 << 14;
/// The unit in which the address of a ring, or of an end-of-pipe buffer, is given.
pub(crate) const BASE_UNIT: u64 = 256;
pub(crate) const SDMA_RPTR_WRITEBACK_TIMER: u32 = 6;
pub(crate) const SDMA_DUMMY: u32 = 0xF;
/// The default of `amdgpu_sdma_phase_quantum` (`amdgpu/amdgpu_drv.c`).
pub(crate) const SDMA_QUANTUM: u32 = 32;

/// Doorbells for each copy engine (`amdgpu/aqua_vanjaram.c`, `aqua_vanjaram_doorbell_index_init`).
pub(crate) const SDMA_DOORBELLS: u32 = 10;

/// An interrupt's size (`amdgpu/amdgpu_ih.c`, `amdgpu_ih_decode_iv_helper`).
pub(crate) const INTERRUPT_BYTES: usize = 32;
/// The parts of its time (the same).
pub(crate) const TIMESTAMP: [Member; 2] = [Member::new(4, 4), Member::new(8, 2)];
/// The parts of a fault's page number (`amdgpu/gmc_v*.c`, `gmc_v*_process_interrupt`).
pub(crate) const FAULT_PAGE: [Member; 2] = [Member::new(16, 4), Member::bitfield(160, 4)];
