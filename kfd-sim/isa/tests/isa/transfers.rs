//! Formatted, transposing, block and LDS-direct transfers.

use kfd_sim_isa::{Cause, Progress};

use crate::assembled::{assemble, check, one_wave, prepare, v1_after, with_lanes, with_wave_size};
use crate::gpu::Gpu;

/// A descriptor in s[4:7] for 64 bytes from byte 1024 of the data on, which start with `words`.
fn buffer(flags: u32, words: [u32; 2]) -> String {
    format!(
        "v_mov_b32 v2, {}; v_mov_b32 v3, {}; v_mov_b32 v4, 1024; global_store_dwordx2 v4, v[2:3], s[0:1]
         s_add_u32 s4, s0, 1024; s_addc_u32 s5, s1, 0; s_mov_b32 s6, 64; s_mov_b32 s7, {}; s_mov_b32 s8, 0",
        words[0],
        words[1],
        flags | 3 << 28,
    )
}

/// A format's name in the syntax of `target`.
fn format(target: &str, widths: &str, number: &str) -> String {
    match target.starts_with("gfx9") {
        true => format!("format:[BUF_DATA_FORMAT_{widths},BUF_NUM_FORMAT_{number}]"),
        false => format!("format:[BUF_FMT_{widths}_{number}]"),
    }
}

/// Lane 0's v10 to v13 after `lines`, which start as 0x55555555.
fn four_after(target: &str, lines: &str) -> [u32; 4] {
    let spoil: String = (10..14).map(|n| format!("v_mov_b32 v{n}, 0x55555555;")).collect();
    let (mut gpu, registers, data) = prepare(
        target,
        &format!(
            "{spoil} {lines}; s_waitcnt 0; v_mov_b32 v9, 0; v_cmpx_eq_u32 0, v0; global_store_dwordx4 v9, v[10:13], s[0:1]"
        ),
    );
    gpu.run_cleanly(&registers, 1);
    gpu.download(data, 4).try_into().unwrap()
}

const TARGETS: [&str; 4] = ["gfx942", "gfx1030", "gfx1100", "gfx1201"];

#[test]
#[ignore = "needs llvm-mc-22"]
fn typed_elements_convert_both_ways_as_vulkan_defines_them() {
    let floats = |values: [f32; 4]| values.map(f32::to_bits);
    for (widths, number, words, components) in [
        ("8_8_8_8", "UNORM", [0x3300_ff80, 0], floats([128.0 / 255.0, 1.0, 0.0, 0.2])),
        ("8_8", "SNORM", [0x4081, 0], floats([-1.0, 64.0 / 127.0, 0.0, 1.0])),
        ("16_16", "SSCALED", [0x0007_fffe, 0], floats([-2.0, 7.0, 0.0, 1.0])),
        ("16", "USCALED", [0xfffe, 0], floats([65534.0, 0.0, 0.0, 1.0])),
        (
            "16_16_16_16",
            "FLOAT",
            [0xc000_3c00, 0x7bff_0001],
            floats([1.0, -2.0, 0.5f32.powi(24), 65504.0]),
        ),
        ("10_11_11", "FLOAT", [0x1c0 << 22 | 0x420 << 11 | 0x3c0, 0], floats([1.0, 3.0, 0.5, 1.0])),
        ("2_10_10_10", "UINT", [2 << 30 | 1023 << 20 | 5 << 10 | 9, 0], [9, 5, 1023, 2]),
        ("8", "SINT", [0xfd, 0], [-3i32 as u32, 0, 0, 1]),
        ("32_32", "UINT", [u32::MAX, 7], [u32::MAX, 7, 0, 1]),
    ] {
        for target in TARGETS {
            let place = format!("v[10:13], off, s[4:7], s8 {}", format(target, widths, number));
            let load = format!("{}; tbuffer_load_format_xyzw {place}", buffer(0, words));
            assert_eq!(four_after(target, &load), components, "{place} on {target}");
            let set: String =
                (0..4).map(|n| format!("v_mov_b32 v1{n}, {};", components[n])).collect();
            let store = format!(
                "{}; {set} tbuffer_store_format_xyzw {place}; global_load_dwordx2 v[10:11], v4, s[0:1]",
                buffer(0, [0; 2])
            );
            assert_eq!(four_after(target, &store)[..2], words, "{place} on {target}");
        }
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn a_descriptor_gives_the_format_and_the_order_of_components() {
    const OLD: u32 = 0x5555_5555;
    // 8_8_8_8_USCALED, from the manuals' tables.
    for (target, format) in TARGETS.into_iter().zip([10 << 3 | 2, 58, 44, 44]) {
        let after = |selects: u32, lines: &str| {
            four_after(
                target,
                &format!("{}; {lines}", buffer(format << 12 | selects, [0x0403_0201, 0])),
            )
        };
        let load = |name: &str, registers: &str| {
            format!("buffer_load_format_{name} {registers}, off, s[4:7], s8")
        };
        let (one, four) = (1f32.to_bits(), 4f32.to_bits());
        assert_eq!(after(0o4017, &load("xyzw", "v[10:13]")), [four, one, 0, one], "{target}");
        assert_eq!(
            after(0o7654, &load("d16_xyz", "v[10:11]")),
            [0x4000_3c00, 0x5555_4200, OLD, OLD]
        );
        assert_eq!(after(0o7655, &load("d16_hi_x", "v10")), [0x4000_5555, OLD, OLD, OLD]);
        assert_eq!(after(0o7614, &(load("xy", "v[10:11]") + " offset:64")), [0, one, OLD, OLD]);
        // LLVM's `hasDefaultComponentBroadcast`: GFX12 fills an element up with X, and others with 0.
        let store = "v_mov_b32 v10, 0x42004700; buffer_store_format_d16_xy v10, off, s[4:7], s8
                     global_load_dword v10, v4, s[0:1]";
        assert_eq!(after(0o7654, store)[0], if target == "gfx1201" { 0x0707_0307 } else { 0x0307 });
        let unbound = format!("{}; {}", buffer(0o7654, [1, 1]), load("x", "v10"));
        assert_eq!(four_after(target, &unbound), [0, OLD, OLD, OLD]);
    }
}

/// Each lane's `dwords` registers from v10 on, as one number, after `lines` ran on `memory`.
fn lanes_after(target: &str, lanes: usize, memory: &[u8], lines: &str, dwords: usize) -> Vec<u128> {
    let text = format!(
        "v_lshlrev_b32 v9, 4, v0; {lines}; s_waitcnt 0; global_store_dwordx4 v9, v[10:13], s[0:1]; s_endpgm"
    );
    let mut gpu = Gpu::new(target);
    let (program, data) =
        (gpu.upload(&assemble(&with_lanes(target, lanes), &text)), gpu.upload(memory));
    let mut registers = with_wave_size(one_wave(target, program, data), lanes);
    registers.rsrc2 |= 3 << 15;
    gpu.run_cleanly(&registers, 1);
    gpu.download::<u128>(data, lanes)
        .iter()
        .map(|bits| bits & u128::MAX >> (128 - 32 * dwords))
        .collect()
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn transposing_loads_give_each_lane_a_column() {
    let mut random = fastrand::Rng::with_seed(1);
    let memory: Vec<_> = (0..1024).map(|_| random.u8(..)).collect();
    // The lane that loaded the `n`th element of lane `l`, and its place there: as in AMD's emulator and Triton.
    type Origin = fn(usize, usize) -> (usize, usize);
    let rows: Origin = |l, n| (l / 16 * 16 + n, l % 16);
    let eights: Origin = |l, n| (l / 8 * 8 + n, l % 8);
    let halved: Origin = |l, n| (l % 32 / 8 * 8 + l / 32 * 4 + n, l % 8);
    let cases: [(_, _, _, _, _, Origin); 8] = [
        ("gfx950", 64, "ds_read_b64_tr_b16 v[10:11]", 2, 16, |l, n| {
            (l / 16 * 16 + l / 4 % 4 + 4 * n, l % 4)
        }),
        ("gfx950", 64, "ds_read_b64_tr_b8 v[10:11]", 2, 8, |l, n| {
            (l / 16 * 16 + l / 8 % 2 + 2 * n, l % 8)
        }),
        ("gfx950", 64, "ds_read_b64_tr_b4 v[10:11]", 2, 4, rows),
        ("gfx950", 64, "ds_read_b96_tr_b6 v[10:12]", 3, 6, rows),
        ("gfx1201", 32, "global_load_tr_b128 v[10:13]", 4, 16, eights),
        ("gfx1201", 32, "global_load_tr_b64 v[10:11]", 2, 8, eights),
        ("gfx1201", 64, "global_load_tr_b128 v[10:11]", 2, 16, halved),
        ("gfx1201", 64, "global_load_tr_b64 v10", 1, 8, halved),
    ];
    for (target, lanes, load, dwords, bits, origin) in cases {
        let lines = match target {
            "gfx950" => format!(
                "global_load_dwordx4 v[4:7], v9, s[0:1]; s_waitcnt 0; ds_write_b128 v9, v[4:7]; {load}, v9"
            ),
            _ => format!("{load}, v9, s[0:1]"),
        };
        let element = |(lane, place): (usize, usize)| {
            u128::from_le_bytes(memory[16 * lane..][..16].try_into().unwrap()) >> (place * bits)
                & !(u128::MAX << bits)
        };
        let column =
            |lane| (0..32 * dwords / bits).map(|n| element(origin(lane, n)) << (n * bits)).sum();
        let expected: Vec<u128> = (0..lanes).map(column).collect();
        assert_eq!(lanes_after(target, lanes, &memory, &lines, dwords), expected, "{load}");
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn a_transposing_load_with_lanes_masked_off_is_refused() {
    let (mut gpu, registers, _) =
        prepare("gfx950", "v_mov_b32 v1, 0; s_mov_b64 exec, 3; ds_read_b64_tr_b8 v[2:3], v1");
    let Progress::Stopped(stop) = gpu.run(&registers, 1) else { panic!("it ran") };
    assert!(matches!(&stop.cause, Cause::NotModelled(what) if what.contains("ds_read_b64_tr_b8")));
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn block_transfers_move_the_registers_that_m0_names() {
    let load =
        "v_mov_b32 v10, 40; s_mov_b32 m0, 0b1011; global_load_block v[10:41], v10, s[0:1] offset:8";
    assert_eq!(four_after("gfx1201", load), [12, 13, 0x5555_5555, 15]);
    let store = "v_mov_b32 v9, 40; v_mov_b32 v12, 7; s_mov_b32 m0, 0b0110
                 global_store_block v9, v[10:41], s[0:1]; global_load_b128 v[10:13], v9, s[0:1]";
    assert_eq!(four_after("gfx1201", store), [10, 0x5555_5555, 7, 13]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn loads_into_lds_extend_and_convert() {
    check(&[(
        "gfx942",
        "v_sub_u32 v2, 7, v0; global_store_dword v9, v2, s[0:1]; s_mov_b32 m0, 0
         global_load_lds_sbyte v9, s[0:1]; s_waitcnt 0; ds_read_b32 v1, v9; s_waitcnt 0",
        |lane| 7u32.wrapping_sub(lane),
    )]);
    // 8_USCALED.
    let lines = format!(
        "{}; s_mov_b32 m0, 0; buffer_load_format_x off, s[4:7], s8 lds; s_waitcnt 0; ds_read_b32 v1, v9; s_waitcnt 0",
        buffer((1 << 3 | 2) << 12 | 4, [200, 0])
    );
    assert_eq!(v1_after("gfx900", &lines), [200f32.to_bits(); 64]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn conditional_atomics_follow_the_manuals_pseudocode() {
    let exchange =
        "v_mov_b32 v9, 8; ds_store_b64 v9, v[10:11]; v_mov_b32 v2, 0x80000003; v_mov_b32 v3, 4
                    ds_condxchg32_rtn_b64 v[12:13], v9, v[2:3]; ds_load_b64 v[10:11], v9";
    assert_eq!(four_after("gfx1201", exchange), [3, 0x5555_5555, 0x5555_5555, 0x5555_5555]);
    // Memory holds ticket 6 and the sum 7. Lanes 6 to 31 each find their turn.
    let ordered = "v_mov_b32 v9, 24; v_mov_b32 v1, 10
                   global_atomic_ordered_add_b64 v[12:13], v9, v[0:1], s[0:1] th:TH_ATOMIC_RETURN
                   global_load_b64 v[10:11], v9, s[0:1]";
    assert_eq!(four_after("gfx1201", ordered)[..2], [32, 7 + 26 * 10]);
}
