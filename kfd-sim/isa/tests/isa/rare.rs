//! FP16_OVFL, semaphores, seldom-used arithmetic, and the names of what does not execute.

use kfd_sim_isa::{Chip, Support};
use zerocopy::FromBytes;

use crate::assembled::{assemble, check, prepare, v1_after};

#[test]
#[ignore = "needs llvm-mc-22"]
fn fp16_ovfl_saturates_overflows_and_keeps_true_infinities() {
    for (target, lines, clear, set) in [
        ("gfx900", "v_mov_b32 v2, 0xfbff; v_add_f16 v1, v2, v2", 0xfc00, 0xfbff),
        ("gfx900", "v_mov_b32 v2, 0x7c00; v_add_f16 v1, 1.0, v2", 0x7c00, 0x7c00),
        ("gfx1030", "v_cvt_f16_f32 v1, 1e9", 0x7c00, 0x7bff),
        ("gfx1201", "v_mov_b32 v2, 0x7c007000; v_pk_mul_f16 v1, v2, v2", 0x7c00_7c00, 0x7c00_7bff),
        (
            "gfx950",
            "v_mov_b32 v2, 1e9; v_mov_b32 v3, 0x7f800000; v_cvt_pk_f16_f32 v1, v2, v3",
            0x7c00_7c00,
            0x7c00_7bff,
        ),
        ("gfx1100", "v_mov_b32 v2, 3e38; v_add_f32 v1, v2, v2", 0x7f80_0000, 0x7f80_0000),
        (
            "gfx1201",
            "v_mov_b32 v2, 0x70007000; v_mov_b32 v3, v2; v_mov_b32 v4, v2; v_mov_b32 v5, v2
             v_wmma_f16_16x16x16_f16 v[10:13], v[2:5], v[2:5], 0; v_mov_b32 v1, v10",
            0x7c00_7c00,
            0x7bff_7bff,
        ),
    ] {
        let after = |mode| {
            v1_after(target, &format!("s_setreg_imm32_b32 hwreg(1, 23, 1), {mode}; {lines}"))[0]
        };
        assert_eq!([after(0), after(1)], [clear, set], "{lines} on {target}");
    }
    let lines = "v_mov_b32 v1, 0; v_mov_b32 v2, 0; v_cvt_f16_f32 v1, 1e9; global_store_dword v2, v1, s[0:1]";
    let (mut gpu, mut registers, data) = prepare("gfx942", lines);
    registers.rsrc1 |= 1 << 26;
    gpu.run_cleanly(&registers, 1);
    assert_eq!(gpu.download::<u32>(data, 1), [0x7bff]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn seldom_used_operations_follow_the_manuals_pseudocode() {
    check(&[
        // (1, 2, -0.5, 448) in E4M3, times (2, 1.5, 4, 0.25) in E5M2, less |-4|.
        (
            "gfx1201",
            "v_mov_b32 v2, 0x7eb04038; v_mov_b32 v3, 0x34443e40
             v_dot4_f32_fp8_bf8 v1, v2, v3, -4.0 neg_lo:[0,0,1] neg_hi:[0,0,1]",
            |_| (2f32 + 3.0 - 2.0 + 112.0 - 4.0).to_bits(),
        ),
        ("gfx1201 -mattr=+real-true16", "v_mov_b32 v2, 0x40380000; v_cvt_pk_f32_fp8_e32 v[4:5], v2.h; v_mov_b32 v1, v5", |_| 2f32.to_bits()),
        // The windows are bytes (1..4) to (4..7). The reference is (9, 0, 9, 0), whose zeros do not count.
        (
            "gfx1100",
            "v_mov_b32 v2, 0x04030201; v_mov_b32 v3, 0x08070605; v_mov_b32 v4, 0x090009
             v_mov_b32 v20, 0; v_mov_b32 v21, 16; v_mov_b32 v22, 32; v_mov_b32 v23, 48
             v_mqsad_u32_u8 v[10:13], v[2:3], v4, v[20:23]
             v_lshl_or_b32 v1, v13, 8, v12; v_lshl_or_b32 v1, v1, 8, v11; v_lshl_or_b32 v1, v1, 8, v10",
            |_| u32::from_le_bytes([14, 16 + 12, 32 + 10, 48 + 8]),
        ),
        // A valid barrier with one member, which has not signalled.
        ("gfx1201", "s_get_barrier_state s4, -1; s_waitcnt 0; v_mov_b32 v1, s4", |_| 1 << 4 | 1),
    ]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn a_semaphore_holds_one_wave_until_another_posts() {
    for post in ["ds_gws_sema_v gds", "ds_gws_sema_br v2 gds", "ds_gws_sema_release_all gds"] {
        // The first wave runs first, and copies what the second has yet to write.
        let lines = format!(
            "s_mov_b32 m0, 0; v_mov_b32 v1, 0; v_mov_b32 v2, 77; v_readfirstlane_b32 s4, v0
             s_cmp_eq_u32 s4, 0; s_cbranch_scc1 take; global_store_dword v1, v2, s[0:1]; s_waitcnt 0; {post}; s_endpgm
             take: ds_gws_sema_p gds; global_load_dword v3, v1, s[0:1] glc; s_waitcnt 0
             global_store_dword v1, v3, s[0:1] offset:4"
        );
        let (mut gpu, mut registers, data) = prepare("gfx90a", &lines);
        registers.block[0] = 128;
        gpu.run_cleanly(&registers, 1);
        assert_eq!(gpu.download::<u32>(data, 2), [77, 77], "{post}");
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn graphics_instructions_are_refused_by_name() {
    for (target, line) in [
        ("gfx900", "exp mrt0 v0, v1, v2, v3"),
        ("gfx1030", "v_interp_p1_f32 v0, v1, attr0.x"),
        ("gfx1100", "v_interp_p10_f16_f32 v0, v1, v2, v3"),
        ("gfx1100", "lds_param_load v0, attr0.x"),
        ("gfx1201", "v_interp_p2_f32 v0, v1, v2, v3"),
        ("gfx1201", "image_load v0, v1, s[0:7] dmask:1 dim:SQ_RSRC_IMG_1D"),
    ] {
        let code = assemble(target, line);
        let words: Vec<_> =
            code.chunks(4).map(|word| u32::read_from_bytes(word).unwrap()).collect();
        let decoded = Chip::by_name(target).unwrap().decode(&words, true);
        assert_eq!(Some(decoded.mnemonic), line.split(' ').next());
        assert!(matches!(decoded.support, Support::NotModelled(_)), "{line}");
    }
}
