//! Assembles a few lines with LLVM, and runs them on one wave.

use kfd_sim_isa::Registers;
use object::{Object, ObjectSection};

use crate::compiled::tool;
use crate::gpu::Gpu;

pub(crate) const USER_SGPRS_2: u32 = 2 << 1;

pub(crate) fn is_gfx9(target: &str) -> bool {
    target.starts_with("gfx9")
}

pub(crate) fn assemble(target: &str, lines: &str) -> Vec<u8> {
    let command =
        format!("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu={target} -filetype=obj k.s -o k.o");
    let file = tool(("k.s", &lines.replace(';', "\n")), &[&command], "k.o");
    object::File::parse(&*file).unwrap().section_by_name(".text").unwrap().data().unwrap().to_vec()
}

/// `target` as [`assemble`] takes it, for waves of `lanes`.
pub(crate) fn with_lanes(target: &str, lanes: usize) -> String {
    format!("{target} -mattr=+wavefrontsize{lanes}")
}

pub(crate) fn with_wave_size(registers: Registers, lanes: usize) -> Registers {
    Registers { block: [lanes as u32, 1, 1], wave32: lanes == 32, ..registers }
}

/// One wave of the target's usual size, with 64 VGPRs or more, 512 bytes of LDS and `pointer` in s[0:1].
pub(crate) fn one_wave(target: &str, program: u64, pointer: u64) -> Registers {
    let mut user_data = [None; 16];
    (user_data[0], user_data[1]) = (Some(pointer as u32), Some((pointer >> 32) as u32));
    Registers {
        program,
        rsrc1: 15 | 3 << 6 | 0xf0 << 12 | u32::from(target.starts_with("gfx110")) << 20,
        rsrc2: USER_SGPRS_2 | u32::from(is_gfx9(target)) << 6 | 1 << 15,
        rsrc3: Some(if is_gfx9(target) { 15 } else { 0 }),
        user_data,
        block: [if is_gfx9(target) { 64 } else { 32 }, 1, 1],
        wave32: !is_gfx9(target),
        ..Registers::default()
    }
}

/// A GPU that holds `lines` and 4 KiB of dwords counting from 0, and the registers to run them.
pub(crate) fn prepare(target: &str, lines: &str) -> (Gpu, Registers, u64) {
    let mut gpu = Gpu::new(target);
    let program = gpu.upload(&assemble(target, &format!("{lines}; s_endpgm")));
    let data = gpu.upload(&(0..1024).collect::<Vec<u32>>());
    (gpu, one_wave(target, program, data), data)
}

/// What `lines` leave in each lane of v1. v0 is the lane's number, v9 four times that, and v1 starts as 99.
#[track_caller]
pub(crate) fn v1_after(target: &str, lines: &str) -> Vec<u32> {
    let restore = if is_gfx9(target) { "s_mov_b64 exec, -1" } else { "s_mov_b32 exec_lo, -1" };
    let text = format!(
        "v_mov_b32 v1, 99; v_lshlrev_b32 v9, 2, v0; {lines}; {restore}; global_store_dword v9, v1, s[0:1]"
    );
    let (mut gpu, registers, data) = prepare(target, &text);
    gpu.run_cleanly(&registers, 1);
    gpu.download(data, registers.block[0] as usize)
}

/// A target, some assembly, and what it must leave in v1 of each lane.
pub(crate) type Case = (&'static str, &'static str, fn(u32) -> u32);

pub(crate) fn check(cases: &[Case]) {
    for (target, lines, expected) in cases {
        let lanes = v1_after(target, lines);
        assert_eq!(
            lanes,
            (0..lanes.len() as u32).map(expected).collect::<Vec<_>>(),
            "{lines} on {target}"
        );
    }
}
