//! One mistake in a dispatch at a time, each with its own diagnosis.

use kfd_sim_isa::{Chip, Dispatch, DispatchError, Hazard, Registers};

use crate::assembled::{assemble, one_wave, prepare};
use crate::compiled::Compiled;
use crate::gpu::Gpu;

type Mistake = fn(&mut Registers);

#[test]
fn registers_that_are_wrong_for_the_chip_are_reported_at_dispatch() {
    let cases: [(&str, Mistake, Result<Hazard, DispatchError>); 9] = [
        ("gfx1100", |r| r.rsrc1 &= !(1 << 20), Ok(Hazard::WrongPriv { wanted: true })),
        ("gfx1201", |r| r.rsrc1 |= 1 << 20, Ok(Hazard::WrongPriv { wanted: false })),
        ("gfx1201", |r| r.rsrc2 |= 1 << 6, Ok(Hazard::TrapPresentOnGfx12)),
        ("gfx90a", |r| r.rsrc3 = None, Ok(Hazard::Rsrc3NeverWritten)),
        (
            "gfx1030",
            |r| r.rsrc3 = Some(0x40),
            Ok(Hazard::WrongRsrc3 { value: 0x40, problem: "reserved bits are set" }),
        ),
        ("gfx900", |r| r.wave32 = true, Err(DispatchError::Wave32OnGfx9)),
        (
            "gfx900",
            |r| r.block = [1 << 16, 1 << 16, 1],
            Err(DispatchError::BlockSize([1 << 16, 1 << 16, 1])),
        ),
        (
            "gfx1100",
            |r| r.rsrc2 |= 128 << 15,
            Err(DispatchError::LdsSize { asked: 129 * 512, limit: 65536 }),
        ),
        (
            "gfx1100",
            |r| (r.rsrc2, r.tmpring_size) = (1, Some(1 << 12)),
            Err(DispatchError::ScratchWaves { room: 0, needed: 1 }),
        ),
    ];
    for (target, mistake, expected) in cases {
        let judge = |registers: &Registers| {
            Dispatch::new(Chip::by_name(target).unwrap(), registers)
                .map(|dispatch| dispatch.hazards().to_vec())
        };
        let mut registers = one_wave(target, 0, 0);
        assert_eq!(judge(&registers), Ok(vec![]), "{target}");
        mistake(&mut registers);
        assert_eq!(judge(&registers), expected.map(|hazard| vec![hazard]), "{target}");
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn registers_and_lds_that_the_kernel_lacks_are_reported() {
    for (target, lines, expected) in [
        (
            "gfx900",
            "v_mov_b32 v64, 0",
            Some(Hazard::VgprBeyondAllocation { register: 64, allocated: 64 }),
        ),
        (
            "gfx900",
            "s_mov_b32 s32, 0",
            Some(Hazard::SgprBeyondAllocation { register: 32, allocated: 32 }),
        ),
        (
            "gfx90a",
            "v_mov_b32 v64, 0",
            Some(Hazard::VgprBeyondAccumOffset { register: 64, offset: 64 }),
        ),
        (
            "gfx90a",
            "v_accvgpr_write_b32 a64, 0",
            Some(Hazard::AgprBeyondAllocation { register: 64, allocated: 64 }),
        ),
        (
            "gfx1100",
            "v_lshlrev_b32 v1, 2, v0; ds_store_b32 v1, v0 offset:400",
            Some(Hazard::LdsBeyondSize { address: 512, size: 512 }),
        ),
        (
            "gfx1100",
            "v_lshl_or_b32 v1, s2, 8, v0; v_cmp_gt_u32 vcc_lo, 9, v1",
            Some(Hazard::SgprNeverSet { register: 2 }),
        ),
        (
            "gfx900",
            "v_mov_b32 v3, 0; global_store_dword v3, v1, s[0:1]",
            Some(Hazard::VgprNeverSet { register: 1 }),
        ),
        (
            "gfx1201",
            "v_mov_b32 v3, 0; v_mov_b32 v1, ttmp7; global_store_b32 v3, v1, s[0:1]",
            Some(Hazard::TtmpNeverSet { register: 7 }),
        ),
        // What compilers do with undefined registers on purpose.
        (
            "gfx1100",
            "s_and_not1_b32 s2, s2, exec_lo; v_writelane_b32 v1, s3, 0; s_cmp_eq_u32 s4, 0",
            None,
        ),
    ] {
        let (mut gpu, registers, _) = prepare(target, lines);
        gpu.run(&registers, 1);
        assert_eq!(
            gpu.hazards.into_iter().map(|(hazard, _)| hazard).collect::<Vec<_>>(),
            Vec::from_iter(expected),
            "{lines}"
        );
    }
}

#[test]
#[ignore = "needs clang-22 and ld.lld-22"]
fn scratch_that_is_set_up_wrongly_is_reported() {
    let source = "__attribute__((amdgpu_kernel)) void run(int *p) {
        int stack[40];
        ((volatile __attribute__((address_space(5))) int *)stack)[*p] = 1;
    }";
    let missing = |missing| Hazard::ScratchNotSetUp { missing };
    let cases: [(&str, Mistake, Hazard); 7] = [
        (
            "gfx1100",
            |r| r.scratch_base = None,
            missing("COMPUTE_DISPATCH_SCRATCH_BASE was never written"),
        ),
        ("gfx942", |r| r.rsrc2 &= !1, missing("RSRC2's SCRATCH_EN is clear")),
        ("gfx900", |r| r.tmpring_size = None, missing("COMPUTE_TMPRING_SIZE gives it no room")),
        (
            "gfx1201",
            |r| r.tmpring_size = Some(4 << 12 | 2),
            Hazard::ScratchBeyondSize { offset: 156, size: 32 },
        ),
        (
            "gfx1030",
            |r| r.user_data[1] = r.user_data[1].map(|high| high & 0xffff),
            Hazard::ScratchDescriptor { problem: "SWIZZLE_ENABLE is clear" },
        ),
        (
            "gfx1030",
            |r| r.user_data[3] = Some(0x21e1_4fac),
            Hazard::ScratchDescriptor { problem: "INDEX_STRIDE is not the wave's size" },
        ),
        ("gfx1100", |r| r.user_data = [None; 16], Hazard::UserDataNeverWritten { register: 0 }),
    ];
    for (target, mistake, expected) in cases {
        let mut gpu = Gpu::new(target);
        let index = gpu.upload(&[39]);
        let mut registers = Compiled::new(target, "-O2", source).load(&mut gpu, 32, &[index]);
        gpu.run_cleanly(&registers, 1);
        mistake(&mut registers);
        gpu.run(&registers, 1);
        assert_eq!(gpu.hazards.first().map(|(hazard, _)| hazard), Some(&expected), "{target}");
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn changed_code_is_a_hazard_unless_the_cache_was_invalidated() {
    let lines =
        |value| format!("v_mov_b32 v1, 0; v_mov_b32 v2, {value}; global_store_b32 v1, v2, s[0:1]");
    let (mut gpu, registers, data) = prepare("gfx1100", &lines(1));
    gpu.run_cleanly(&registers, 1);
    for (value, invalidate) in [(2, true), (3, false)] {
        let code = assemble("gfx1100", &lines(value));
        gpu.bytes(registers.program, code.len()).unwrap().copy_from_slice(&code);
        if invalidate {
            gpu.code.invalidate();
        }
        gpu.code.audit();
        gpu.run(&registers, 1);
        let stale =
            (!invalidate).then_some(Hazard::StaleInstructions { address: registers.program + 4 });
        assert_eq!(
            (gpu.download::<u32>(data, 1)[0], gpu.hazards.pop().map(|(hazard, _)| hazard)),
            (value, stale)
        );
    }
}
