//! Operand modifiers and moves between lanes. The expected values are the ISA manuals' definitions.

use crate::assembled::check;

#[test]
#[ignore = "needs llvm-mc-22"]
fn lanes_are_permuted_as_the_manuals_say() {
    check(&[
        ("gfx900", "v_mov_b32 v1, v0 row_shr:3", |i| if i % 16 < 3 { 99 } else { i - 3 }),
        (
            "gfx900",
            "v_mov_b32 v1, v0 row_shl:1 bound_ctrl:1",
            |i| if i % 16 == 15 { 0 } else { i + 1 },
        ),
        ("gfx900", "v_mov_b32 v1, v0 wave_ror:1", |i| (i + 63) % 64),
        ("gfx942", "v_mov_b32 v1, v0 row_bcast:15 row_mask:0xa", |i| {
            if i / 16 % 2 == 1 { i / 16 * 16 - 1 } else { 99 }
        }),
        ("gfx1030", "v_mov_b32 v1, v0 row_xmask:5 bank_mask:0x3", |i| {
            if i % 16 < 8 { i ^ 5 } else { 99 }
        }),
        ("gfx1030", "v_mov_b32 v1, v0 dpp8:[7,6,5,4,3,2,1,0]", |i| i ^ 7),
        ("gfx1100", "v_add3_u32_e64_dpp v1, v0, v0, 1 quad_perm:[1,0,3,2]", |i| (i ^ 1) + i + 1),
        ("gfx1100", "s_mov_b32 exec_lo, 0x55555555; v_mov_b32 v1, v0 row_xmask:1 fi:1", |i| {
            if i % 2 == 0 { i + 1 } else { 99 }
        }),
        ("gfx1100", "s_mov_b32 s2, 0x76543210; v_permlanex16_b32 v1, v0, s2, 0xfedcba98", |i| {
            i ^ 16
        }),
        ("gfx900", "ds_bpermute_b32 v1, v9, v0 offset:132", |i| (i + 33) % 64),
        ("gfx1201", "ds_permute_b32 v1, v9, v0 offset:4", |i| (i + 31) % 32),
        ("gfx900", "ds_swizzle_b32 v1, v0 offset:swizzle(REVERSE,8)", |i| i ^ 7),
        ("gfx1100", "ds_swizzle_b32 v1, v0 offset:swizzle(BROADCAST,4,2)", |i| i / 4 * 4 + 2),
        ("gfx950", "v_permlane32_swap_b32 v1, v0", |i| if i < 32 { 99 } else { i - 32 }),
        ("gfx900", "v_mbcnt_lo_u32_b32 v1, -1, 0; v_mbcnt_hi_u32_b32 v1, -1, v1", |i| i),
        ("gfx900", "v_readlane_b32 s2, v9, 40; v_writelane_b32 v1, s2, 33", |i| {
            if i == 33 { 160 } else { 99 }
        }),
        ("gfx908", "v_accvgpr_write_b32 a1, v9; v_accvgpr_read_b32 v1, a1", |i| 4 * i),
        ("gfx900", "s_set_gpr_idx_on 9, gpr_idx(SRC0); v_mov_b32 v1, v0; s_set_gpr_idx_off", |i| {
            4 * i
        }),
        ("gfx1030", "s_mov_b32 m0, 1; v_movreld_b32 v0, v9", |i| 4 * i),
    ]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn modifiers_and_parts_of_registers_act_as_the_manuals_say() {
    check(&[
        ("gfx900", "v_mov_b32 v1, -1; v_add_u16 v1, v0, v0", |i| 2 * i),
        ("gfx900", "v_mov_b32 v1, -1; v_mad_u16 v1, v0, 2, 0", |i| 0xffff_0000 + 2 * i),
        ("gfx1030", "v_mov_b32 v1, -1; v_add_nc_u16 v1, v0, v0", |i| 0xffff_0000 + 2 * i),
        ("gfx1100", "v_mov_b16 v1.h, v0.l", |i| i << 16 | 99),
        ("gfx1030", "v_mov_b32_sdwa v1, v9 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE", |i| {
            (4 * i) << 16 | 99
        }),
        ("gfx900", "v_mov_b32_sdwa v1, v9 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT", |i| {
            ((4 * i) as i8 as u32) << 8
        }),
        ("gfx900", "v_mov_b32_sdwa v1, sext(v9) src0_sel:BYTE_0", |i| (4 * i) as i8 as u32),
        ("gfx1100", "v_pk_add_u16 v1, v0, 5 op_sel:[1,0] op_sel_hi:[0,0]", |i| (i + 5) << 16 | 5),
        (
            "gfx1100",
            "v_dual_mov_b32 v1, v0 :: v_dual_mov_b32 v0, v1; v_add_nc_u32 v1, v0, v1",
            |i| i + 99,
        ),
        ("gfx1100", "v_cvt_f32_u32 v1, v0; v_fma_f32 v1, -v1, 0.5, 4.0 clamp", |i| {
            (4.0 - i as f32 / 2.0).clamp(0.0, 1.0).to_bits()
        }),
        ("gfx1100", "s_denorm_mode 0; v_mul_f32 v1, 1.0, v0", |_| 0),
        ("gfx1100", "v_mul_f32 v1, 1.0, v0", |i| i),
        ("gfx1100", "s_denorm_mode 0; v_add_f32 v1, 1.0, 2.0 mul:4", |_| 12f32.to_bits()),
        ("gfx1100", "s_round_mode 1; v_add_f32 v1, 1.0, v0", |i| 1f32.to_bits() + u32::from(i > 0)),
        ("gfx1201", "s_mov_b32 s2, 2.0; s_fmac_f32 s2, s2, 4.0; v_mov_b32 v1, s2", |_| {
            10f32.to_bits()
        }),
        ("gfx900", "v_mov_b32 v1, 0.15915494", |_| 0x3e22_f983),
        ("gfx942", "v_mov_b64 v[2:3], 0.15915494309189532; v_mov_b32 v1, v2", |_| 0x6dc9_c882),
    ]);
}
