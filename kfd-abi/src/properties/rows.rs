//! The rows of the table. Each says only how it differs from an earlier one.

use super::{
    Generation, Pm4, Properties, Rsrc3, Scratch, ScratchBase, Sdma, SdmaVersion, Vgprs, WaveSave,
    WavesPer,
};

pub(crate) const GFX906: Properties = Properties {
    generation: Generation::Gfx9,
    wave32: false,
    kernarg_preload: false,
    rsrc3: Rsrc3::Absent,
    set_priv: false,
    set_trap_present: true,
    lds_unit_bytes: 512,
    gws_grid_barrier: true,
    vgprs: Vgprs { per_simd: 256, allocation_unit: 4, descriptor_unit: 4 },
    scratch: Scratch {
        base: ScratchBase::UserSgprs,
        wave_size_unit_bytes: 1024,
        wave_size_bits: 13,
        waves_per: WavesPer::Gpu,
    },
    wave_save: WaveSave {
        waves_per_cu: 40,
        max_waves_per_engine: Some(512),
        vgpr_bytes_per_cu: 0x40000,
        old_vgpr_bytes_per_cu: None,
        other_register_bytes_per_cu: 0x5000,
        lds_bytes_per_cu: Some(0x10000),
        control_stack_bytes_per_wave: 8,
        max_control_stack_bytes: None,
    },
    pm4: Pm4 {
        gcr: false,
        metadata_cache: true,
        write_back_only: true,
        wait64: false,
        wide_dma_count: false,
        dma_chunk_bytes: (1 << 21) - 32,
        dma_usable: true,
        dma_through_l2: true,
        group_launch_guarantee: false,
        cooperative_simd_dist: false,
    },
    sdma: Sdma {
        version: SdmaVersion::V4,
        usable: true,
        download_engine: None,
        min_submission_bytes: 0,
        poll_may_end_early: true,
        copy_count_bits: 22,
    },
    trap_handler: TrapHandler::Gfx9,
};

pub(crate) const GFX900: Properties =
    Properties { sdma: Sdma { min_submission_bytes: 256, ..GFX906.sdma }, ..GFX906 };

pub(crate) const GFX908: Properties = Properties {
    wave_save: WaveSave { vgpr_bytes_per_cu: 0x80000, ..GFX906.wave_save },
    pm4: Pm4 { write_back_only: false, ..GFX906.pm4 },
    ..GFX906
};

pub(crate) const GFX90A: Properties = Properties {
    kernarg_preload: true,
    rsrc3: Rsrc3::Gfx90a,
    vgprs: Vgprs { per_simd: 512, allocation_unit: 8, descriptor_unit: 8 },
    pm4: Pm4 { cooperative_simd_dist: true, ..GFX908.pm4 },
    sdma: Sdma {
        version: SdmaVersion::V4_4,
        download_engine: Some(1),
        poll_may_end_early: false,
        copy_count_bits: 30,
        ..GFX908.sdma
    },
    ..GFX908
};

pub(crate) const GFX942: Properties = Properties {
    gws_grid_barrier: false,
    scratch: Scratch { base: ScratchBase::Register, waves_per: WavesPer::Xcc, ..GFX90A.scratch },
    pm4: Pm4 { write_back_only: true, dma_usable: false, ..GFX90A.pm4 },
    sdma: Sdma { download_engine: None, copy_count_bits: 22, ..GFX90A.sdma },
    trap_handler: TrapHandler::Gfx942,
    ..GFX90A
};

pub(crate) const GFX950: Properties = Properties {
    lds_unit_bytes: 1280,
    wave_save: WaveSave { lds_bytes_per_cu: None, ..GFX942.wave_save },
    ..GFX942
};

pub(crate) const GFX1010: Properties = Properties {
    generation: Generation::Gfx10,
    wave32: true,
    rsrc3: Rsrc3::Gfx10,
    vgprs: Vgprs { per_simd: 512, ..GFX906.vgprs },
    wave_save: WaveSave {
        waves_per_cu: 32,
        max_waves_per_engine: None,
        control_stack_bytes_per_wave: 12,
        max_control_stack_bytes: Some(0x7000),
        ..GFX906.wave_save
    },
    pm4: Pm4 {
        gcr: true,
        wait64: true,
        wide_dma_count: true,
        dma_chunk_bytes: (1 << 26) - 32,
        ..GFX906.pm4
    },
    sdma: Sdma { version: SdmaVersion::V5, poll_may_end_early: false, ..GFX906.sdma },
    trap_handler: TrapHandler::Gfx10,
    ..GFX906
};

pub(crate) const GFX1013: Properties =
    Properties { sdma: Sdma { usable: false, ..GFX1010.sdma }, ..GFX1010 };

pub(crate) const GFX1030: Properties = Properties {
    generation: Generation::Gfx10_3,
    vgprs: Vgprs { allocation_unit: 8, ..GFX1010.vgprs },
    sdma: Sdma { version: SdmaVersion::V5_2, copy_count_bits: 30, ..GFX1010.sdma },
    trap_handler: TrapHandler::Gfx10_3,
    ..GFX1010
};

pub(crate) const GFX1102: Properties = Properties {
    generation: Generation::Gfx11,
    set_priv: true,
    gws_grid_barrier: false,
    scratch: Scratch {
        base: ScratchBase::Register,
        wave_size_unit_bytes: 256,
        wave_size_bits: 15,
        waves_per: WavesPer::Engine,
    },
    wave_save: WaveSave { max_control_stack_bytes: None, ..GFX1030.wave_save },
    pm4: Pm4 { dma_chunk_bytes: (1 << 15) - 32, ..GFX1030.pm4 },
    sdma: Sdma { version: SdmaVersion::V6, ..GFX1030.sdma },
    trap_handler: TrapHandler::Gfx11,
    ..GFX1030
};

pub(crate) const GFX1100: Properties = Properties {
    vgprs: Vgprs { per_simd: 768, allocation_unit: 12, ..GFX1102.vgprs },
    wave_save: WaveSave { vgpr_bytes_per_cu: 0x60000, ..GFX1102.wave_save },
    ..GFX1102
};

pub(crate) const GFX1150: Properties = Properties { set_priv: false, ..GFX1102 };

pub(crate) const GFX1151: Properties = Properties {
    vgprs: GFX1100.vgprs,
    wave_save: WaveSave { old_vgpr_bytes_per_cu: Some(0x40000), ..GFX1100.wave_save },
    ..GFX1150
};

pub(crate) const GFX1200: Properties = Properties {
    generation: Generation::Gfx12,
    set_priv: false,
    set_trap_present: false,
    scratch: Scratch { wave_size_bits: 18, ..GFX1100.scratch },
    pm4: Pm4 {
        metadata_cache: false,
        dma_through_l2: false,
        group_launch_guarantee: true,
        ..GFX1100.pm4
    },
    sdma: Sdma { version: SdmaVersion::V7, ..GFX1100.sdma },
    trap_handler: TrapHandler::Gfx12,
    ..GFX1100
};

/// Processors that can share a trap handler: the driver's first-level handlers
/// (`amdkfd/cwsr_trap_handler_gfx*.asm`) hand over the same state on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TrapHandler {
    /// GFX9 up to gfx90c, with gfx90a.
    Gfx9,
    /// gfx942 and gfx950.
    Gfx942,
    /// GFX10.1.
    Gfx10,
    /// GFX10.3.
    Gfx10_3,
    /// GFX11.
    Gfx11,
    /// GFX12.0.
    Gfx12,
}
