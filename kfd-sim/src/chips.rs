//! One typical product for each target, and what the driver derives from its IP versions.
//!
//! The runtime has a table of its own. The two share nothing, so that one can judge the other.

use kfd_abi::Target;

/// The version of an IP block: major, minor, revision.
pub(crate) type Version = (u8, u8, u8);

/// A product.
#[derive(Debug)]
pub(crate) struct Chip {
    pub(crate) name: &'static str,
    /// Graphics core. `kgd2kfd_probe` maps it to the target.
    pub(crate) gc: Version,
    pub(crate) sdma: Version,
    pub(crate) nbio: Version,
    pub(crate) device_id: u32,
    /// `AMDGPU_FAMILY_*`.
    pub(crate) family: u32,
    /// Shader engines of one XCC.
    pub(crate) engines: u32,
    pub(crate) arrays_per_engine: u32,
    /// Active compute units of one XCC.
    pub(crate) compute_units: u32,
    /// `None` on an APU.
    pub(crate) vram_gib: Option<u64>,
    pub(crate) sdma_engines: u32,
}

macro_rules! chips {
    ($($name:literal $gc:tt $sdma:tt $nbio:tt $id:literal $family:literal
       [$engines:literal $arrays:literal $units:literal] $vram:expr, $copiers:literal;)*) => {
        &[$(Chip {
            name: $name, gc: $gc, sdma: $sdma, nbio: $nbio, device_id: $id, family: $family,
            engines: $engines, arrays_per_engine: $arrays, compute_units: $units,
            vram_gib: $vram, sdma_engines: $copiers,
        }),*]
    };
}

const CHIPS: &[Chip] = chips! {
    // name   GC          SDMA      NBIO       PCI id family [SEs, arrays, CUs] GiB, SDMA engines
    "gfx900"  (9, 0, 1)   (4, 0, 0) (6, 1, 0)  0x6860 141 [4 1 64]  Some(16),  2;
    "gfx902"  (9, 1, 0)   (4, 1, 0) (7, 0, 0)  0x15dd 142 [1 1 11]  None,      1;
    "gfx904"  (9, 2, 1)   (4, 0, 1) (6, 2, 0)  0x69af 141 [4 1 20]  Some(4),   2;
    "gfx906"  (9, 4, 0)   (4, 2, 0) (7, 4, 0)  0x66af 141 [4 1 60]  Some(16),  2;
    "gfx908"  (9, 4, 1)   (4, 2, 2) (7, 4, 1)  0x738c 141 [8 1 120] Some(32),  2;
    "gfx909"  (9, 2, 2)   (4, 1, 1) (7, 0, 1)  0x15d8 142 [1 1 3]   None,      1;
    "gfx90a"  (9, 4, 2)   (4, 4, 0) (7, 4, 4)  0x740f 141 [8 1 104] Some(64),  2;
    "gfx90c"  (9, 3, 0)   (4, 1, 2) (2, 5, 0)  0x1636 142 [1 1 8]   None,      1;
    "gfx942"  (9, 4, 3)   (4, 4, 2) (7, 9, 0)  0x74a1 141 [4 1 38]  Some(192), 2;
    "gfx950"  (9, 5, 0)   (4, 4, 4) (7, 9, 1)  0x75a0 141 [4 1 32]  Some(288), 2;
    "gfx1010" (10, 1, 10) (5, 0, 0) (2, 3, 0)  0x731f 143 [2 2 40]  Some(8),   2;
    "gfx1011" (10, 1, 2)  (5, 0, 5) (2, 3, 2)  0x7360 143 [2 2 40]  Some(8),   2;
    "gfx1012" (10, 1, 1)  (5, 0, 2) (2, 3, 1)  0x7340 143 [1 2 20]  Some(8),   2;
    "gfx1013" (10, 1, 3)  (5, 0, 1) (2, 1, 1)  0x13fe 143 [2 2 24]  None,      2;
    "gfx1030" (10, 3, 0)  (5, 2, 0) (3, 3, 0)  0x73bf 143 [4 2 80]  Some(16),  2;
    "gfx1031" (10, 3, 2)  (5, 2, 2) (3, 3, 1)  0x73df 143 [2 2 40]  Some(12),  2;
    "gfx1032" (10, 3, 4)  (5, 2, 4) (3, 3, 2)  0x73e1 143 [2 2 28]  Some(8),   2;
    "gfx1033" (10, 3, 1)  (5, 2, 1) (7, 2, 0)  0x163f 144 [1 1 8]   None,      1;
    "gfx1034" (10, 3, 5)  (5, 2, 5) (3, 3, 3)  0x743f 143 [1 2 16]  Some(4),   1;
    "gfx1035" (10, 3, 3)  (5, 2, 3) (7, 5, 0)  0x1681 146 [1 2 12]  None,      1;
    "gfx1036" (10, 3, 6)  (5, 2, 6) (7, 3, 0)  0x164e 149 [1 1 2]   None,      1;
    "gfx1100" (11, 0, 0)  (6, 0, 0) (4, 3, 0)  0x744c 145 [6 2 96]  Some(24),  2;
    "gfx1101" (11, 0, 3)  (6, 0, 3) (4, 3, 0)  0x747e 145 [3 2 60]  Some(16),  2;
    "gfx1102" (11, 0, 2)  (6, 0, 2) (4, 3, 1)  0x7480 145 [2 2 32]  Some(8),   2;
    "gfx1103" (11, 0, 1)  (6, 0, 1) (7, 7, 0)  0x15bf 148 [1 2 12]  None,      1;
    "gfx1150" (11, 5, 0)  (6, 1, 0) (7, 11, 0) 0x150e 150 [1 2 16]  None,      1;
    "gfx1151" (11, 5, 1)  (6, 1, 1) (7, 11, 1) 0x1586 150 [2 2 40]  None,      1;
    "gfx1152" (11, 5, 2)  (6, 1, 2) (7, 11, 3) 0x1114 150 [1 2 8]   None,      1;
    "gfx1153" (11, 5, 3)  (6, 1, 3) (7, 11, 2) 0x1902 150 [1 1 4]   None,      1;
    "gfx1200" (12, 0, 0)  (7, 0, 0) (6, 3, 1)  0x7590 152 [2 2 32]  Some(16),  2;
    "gfx1201" (12, 0, 1)  (7, 0, 1) (6, 3, 1)  0x7550 152 [4 2 64]  Some(16),  2;
};

impl Chip {
    pub(crate) fn of(target: Target) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.name == target.name())
    }

    pub(crate) fn is_gfx9(&self) -> bool {
        self.gc.0 == 9
    }

    pub(crate) fn is_gfx12(&self) -> bool {
        self.gc.0 == 12
    }

    /// gfx90a and its successors, with one register file for VGPRs and AGPRs.
    pub(crate) fn has_unified_registers(&self) -> bool {
        self.is_gfx9() && self.gc >= (9, 4, 2)
    }

    /// gfx942 and gfx950, which are built from chiplets.
    pub(crate) fn has_xccs(&self) -> bool {
        self.is_gfx9() && self.gc >= (9, 4, 3)
    }

    /// Whether the MES firmware schedules queues.
    pub(crate) fn has_mes(&self) -> bool {
        self.gc.0 >= 11
    }

    /// Newer than any that a client has a workaround for. But from the next version of gfx942 and
    /// gfx950, ROCr counts on firmware to give scratch back unasked (`AsyncScratchReclaimEnabled`).
    pub(crate) fn firmware_version(&self) -> u32 {
        match self.gc {
            (9, 4, 3..) => 176,
            (9, 5, _) => 23,
            _ => 9999,
        }
    }

    pub(crate) fn has_sram_ecc(&self) -> bool {
        self.is_gfx9() && self.gc >= (9, 4, 0)
    }

    /// `kfd_gws_init`, with recent firmware.
    pub(crate) fn has_gws(&self) -> bool {
        (self.gc.0, self.gc.1) != (10, 1)
    }

    /// Whether page faults are retried unless the process says otherwise (`amdgpu_gmc_noretry_set`).
    pub(crate) fn retries_faults(&self) -> bool {
        matches!(self.gc, (9, 1..=3, _))
    }

    /// `kfd_process_xnack_mode`.
    pub(crate) fn allows_xnack(&self) -> bool {
        self.retries_faults() || self.has_unified_registers()
    }

    pub(crate) fn simds_per_unit(&self) -> u32 {
        if self.is_gfx9() { 4 } else { 2 }
    }

    pub(crate) fn waves_per_simd(&self) -> u32 {
        match self.gc {
            _ if self.has_unified_registers() => 8,
            (9, ..) => 10,
            (10, 1, _) => 20,
            _ => 16,
        }
    }

    pub(crate) fn wave_size(&self) -> u32 {
        if self.is_gfx9() { 64 } else { 32 }
    }

    pub(crate) fn lds_kib(&self) -> u32 {
        if self.gc == (9, 5, 0) { 160 } else { 64 }
    }

    /// Dwords that LDS serves at once (AMD's "LDS" chapters of the ISA manuals).
    pub(crate) fn lds_banks(&self) -> u64 {
        if self.gc == (9, 5, 0) { 64 } else { 32 }
    }

    /// The vector cache's line.
    pub(crate) fn cache_line_bytes(&self) -> u64 {
        if self.is_gfx9() && !self.has_xccs() { 64 } else { 128 }
    }

    /// The unit of RSRC2's LDS size, in bytes.
    pub(crate) fn lds_granule(&self) -> u32 {
        if self.gc == (9, 5, 0) { 1280 } else { 512 }
    }

    /// Bytes of vector registers in a compute unit (`kfd_get_vgpr_size_per_cu`).
    pub(crate) fn vgpr_bytes_per_unit(&self) -> u32 {
        match self.gc {
            (9, 4, 1..) | (9, 5, _) => 0x80000,
            (11, 0, 0 | 3) | (11, 5, 1) | (12, ..) => 0x60000,
            _ => 0x40000,
        }
    }

    /// Queues that user space may have on one SDMA engine (`kfd_device_info_set_sdma_info`).
    pub(crate) fn sdma_queues_per_engine(&self) -> u32 {
        match self.sdma {
            (4, 0 | 1, _) | (5, 2, 1 | 3 | 6 | 7) => 2,
            (6.., ..) => 6,
            _ => 8,
        }
    }

    /// The SDMA engines that the driver sets aside for XGMI when the chip is in a hive.
    pub(crate) fn xgmi_sdma_engines(&self) -> u32 {
        match self.gc {
            (9, 4, 1) => 6,
            (9, 4, 2) => 3,
            _ if self.has_xccs() => 14,
            _ => 0,
        }
    }

    /// Whether SDMA submissions must end on a 256-byte boundary (ROCr's `BlitSdma::Initialize`).
    pub(crate) fn pads_sdma_submissions(&self) -> bool {
        self.sdma < (4, 2, 0)
    }
}
