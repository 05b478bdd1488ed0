//! How many workgroups a GPU can hold at once.

use kfd_abi::KernelDescriptor;

use crate::engine::launch::CheckedShape;

/// A CU has this many barriers, and each workgroup of several waves takes one (LLVM,
/// `AMDGPU::IsaInfo::getMaxWorkGroupsPerCU`).
const BARRIERS_PER_CU: u32 = 16;
/// GFX9's scalar registers for each SIMD, their unit of allocation, and those that a trap handler
/// adds to each wave (LLVM, `getTotalNumSGPRs`, `getSGPRAllocGranule`, `TRAP_NUM_SGPRS`).
const GFX9_SGPRS: (u32, u32, u32) = (800, 16, 16);

pub(crate) fn resident_groups(
    node: &kfd_hal::Gpu,
    descriptor: &KernelDescriptor,
    shape: &CheckedShape,
    compute_units: u32,
) -> u32 {
    let (architecture, properties, rsrc1) =
        (node.target_properties(), node.properties(), descriptor.rsrc1());
    let simds = properties.simd_per_cu.max(1);
    let mut waves = architecture.vgprs.waves_per_simd(rsrc1.granulated_workitem_vgpr_count());
    if !architecture.wave32 {
        let (total, unit, trap) = GFX9_SGPRS;
        let used = (rsrc1.granulated_wavefront_sgpr_count() + 1) * 8;
        waves = waves.min(total / (used.next_multiple_of(unit) + trap));
    }
    waves = waves.min(properties.max_waves_per_simd);

    // In WGP mode two CUs pool their SIMDs and their LDS.
    let pooled = if architecture.wave32 && rsrc1.gfx10_plus_wgp_mode() { 2 } else { 1 };
    let mut groups = waves * simds * pooled / shape.group_waves();
    if shape.group_waves() > 1 {
        groups = groups.min(BARRIERS_PER_CU * pooled);
    }
    let lds = shape.lds_bytes().next_multiple_of(architecture.lds_unit_bytes.max(1024));
    let by_lds =
        (properties.lds_size_in_kb.saturating_mul(1024).saturating_mul(pooled)).checked_div(lds);
    groups.min(by_lds.unwrap_or(u32::MAX)).saturating_mul(compute_units / pooled)
}
