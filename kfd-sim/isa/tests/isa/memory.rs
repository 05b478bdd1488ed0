//! Addressing, coalescing, scopes and waves that wait for each other.

use kfd_sim_isa::{CacheControl, Cause, Operation, Progress, Scope};

use crate::assembled::{check, prepare};
use crate::compiled::Compiled;
use crate::gpu::Gpu;

#[test]
#[ignore = "needs llvm-mc-22"]
fn loads_find_their_data() {
    check(&[
        ("gfx1100", "global_load_b128 v[1:4], v9, s[0:1] offset:8; v_mov_b32 v1, v4", |i| i + 5),
        ("gfx1201", "v_and_b32 v2, 24, v9; global_load_b64 v[1:2], v2, s[0:1]", |i| i & 6),
        ("gfx900", "global_load_sbyte_d16_hi v1, v9, s[0:1] offset:512", |i| {
            0xff80_0063 + (i << 16)
        }),
        (
            "gfx1030",
            "s_mov_b32 s2, 42; s_mov_b32 s3, 0x30000000; buffer_load_dwordx2 v[0:1], v9, s[0:3], 0 offen",
            |i| if i < 9 { i + 1 } else { 0 },
        ),
        (
            "gfx900",
            "s_mov_b32 s4, s0; s_or_b32 s5, s1, 0xc0000; s_mov_b64 s[6:7], 5; buffer_load_dword v1, v0, s[4:7], 0 idxen",
            |i| if i < 5 { 3 * i } else { 0 },
        ),
        (
            "gfx900",
            "ds_write2_b32 v9, v0, v9 offset1:64; ds_read2st64_b32 v[2:3], v9 offset1:1; v_add_u32 v1, v2, v3",
            |i| 5 * i,
        ),
        ("gfx1100", "v_mov_b32 v2, 0; ds_store_b32 v2, v2; ds_add_rtn_u32 v1, v2, v0", |i| {
            (0..i).sum()
        }),
        (
            "gfx900",
            "ds_write_b32 v9, v0; v_mov_b32 v2, 7; ds_cmpst_b32 v9, v2, v1; ds_read_b32 v1, v9",
            |i| if i == 7 { 99 } else { i },
        ),
        (
            "gfx1100",
            "ds_store_b32 v9, v0; v_mov_b32 v2, 7; ds_cmpstore_b32 v9, v1, v2; ds_load_b32 v1, v9",
            |i| if i == 7 { 99 } else { i },
        ),
        (
            "gfx1100",
            "ds_store_b32 v9, v0; s_mov_b64 s[2:3], src_shared_base; v_mov_b32 v10, s3; flat_load_b32 v1, v[9:10]",
            |i| i,
        ),
        (
            "gfx942",
            "s_mov_b32 m0, 0; global_load_lds_dword v9, s[0:1] offset:16; ds_read_b32 v1, v9 offset:16",
            |i| i + 4,
        ),
        (
            "gfx900",
            "s_mov_b32 s2, 5; s_atomic_add s2, s[0:1], 400 glc; s_load_dword s3, s[0:1], 400; s_add_u32 s2, s2, s3; v_mov_b32 v1, s2",
            |_| 205,
        ),
    ]);
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn a_contiguous_or_uniform_access_is_one_call_with_its_scope() {
    for (target, access, scope) in [
        ("gfx900", "global_store_dword v1, v0, s[0:1]", Scope::ComputeUnit),
        ("gfx942", "global_load_dword v1, v1, s[0:1] sc0 sc1", Scope::System),
        ("gfx1100", "global_load_b32 v1, v2, s[0:1] glc", Scope::Device),
        ("gfx1201", "global_store_b32 v1, v0, s[0:1] scope:SCOPE_SYS", Scope::System),
    ] {
        let (mut gpu, registers, _) = prepare(
            target,
            &format!("v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 0; {access}; s_dcache_inv"),
        );
        gpu.run_cleanly(&registers, 1);
        assert_eq!(
            (gpu.accesses, gpu.cache_controls),
            ((1, scope), vec![CacheControl::InvalidateScalar]),
            "{access}"
        );
    }
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn a_fault_names_the_first_bad_lane() {
    let (mut gpu, registers, data) =
        prepare("gfx1100", "v_lshl_add_u32 v1, v0, 2, 4332; global_store_b32 v1, v0, s[0:1]");
    let Progress::Stopped(stop) = gpu.run(&registers, 1) else { panic!("no fault") };
    assert_eq!(
        stop.cause,
        Cause::MemoryFault { address: data + 4352, operation: Operation::Write }
    );
    assert_eq!((stop.site.lane, stop.site.pc), (Some(5), registers.program + 12));
    assert!(stop.site.instruction.starts_with("global_store_b32"));
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn an_access_that_is_nearly_consecutive_is_not_taken_for_one() {
    check(&[
        ("gfx900", "global_load_dword v1, v9, s[0:1] offset:8", |i| i + 2),
        ("gfx900", "v_min_u32 v2, 248, v9; global_load_dword v1, v2, s[0:1]", |i| i.min(62)),
        ("gfx900", "v_and_b32 v2, 127, v9; global_load_dword v1, v2, s[0:1]", |i| i % 32),
        ("gfx900", "s_mov_b32 exec_hi, 0; global_load_dword v1, v9, s[0:1]", |i| {
            if i < 32 { i } else { 99 }
        }),
    ]);
    for (lines, lane) in [
        // The offset wraps to 0 in lane 16, which is 4 GiB below the data.
        (
            "s_add_u32 s0, s0, 64; s_addc_u32 s1, s1, -1; v_lshl_add_u32 v1, v0, 2, -64; global_load_b32 v1, v1, s[0:1]",
            16,
        ),
        // Only the pointer's high dword is out of step.
        (
            "v_lshl_add_u32 v1, v0, 2, s0; v_lshrrev_b32 v2, 3, v0; v_add_nc_u32 v2, s1, v2; global_load_b32 v1, v[1:2], off",
            8,
        ),
    ] {
        let (mut gpu, registers, _) = prepare("gfx1100", lines);
        let Progress::Stopped(stop) = gpu.run(&registers, 1) else { panic!("no fault: {lines}") };
        assert_eq!(stop.site.lane, Some(lane), "{lines}");
    }
}

#[test]
#[ignore = "needs clang-22 and ld.lld-22"]
fn barriers_stacks_and_spin_waits_work_on_every_generation() {
    // Each workgroup reverses its threads' sums through LDS, then waits for its neighbour's.
    let source = r"
        static __attribute__((address_space(3), loader_uninitialized)) unsigned lds[96];
        static __attribute__((noinline)) unsigned sum(unsigned n) { volatile char pad[5] = {n}; return n ? sum(n - 1) + pad[0] : 0; }
        __attribute__((amdgpu_kernel)) void run(unsigned *out) {
            unsigned t = __builtin_amdgcn_workitem_id_x(), g = __builtin_amdgcn_workgroup_id_x(), other;
            lds[t] = sum(t % 9) + g + 1;
            __builtin_amdgcn_s_barrier();
            __atomic_store_n(&out[96 * g + t], lds[95 - t], __ATOMIC_RELEASE);
            while (!(other = __atomic_load_n(&out[96 * (g ^ 1) + t], __ATOMIC_ACQUIRE))) __builtin_amdgcn_s_sleep(1);
            out[192 + 96 * g + t] = other;
        }";
    for target in ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        for flags in ["-O0", "-O2 -mwavefrontsize64"] {
            let mut gpu = Gpu::new(target);
            let out = gpu.upload(&[0u32; 384]);
            let registers = Compiled::new(target, flags, source).load(&mut gpu, 96, &[out]);
            gpu.run_cleanly(&registers, 2);
            let expected: Vec<u32> = (0..192)
                .map(|i| (0..=(95 - i % 96) % 9).sum::<u32>() + ((i / 96) ^ 1) + 1)
                .collect();
            assert_eq!(gpu.download::<u32>(out + 768, 192), expected, "{target} {flags}");
        }
    }
}

#[test]
#[ignore = "needs clang-22 and ld.lld-22"]
fn a_global_barrier_holds_every_workgroup_until_the_last_arrives() {
    let source = r"
        __attribute__((amdgpu_kernel)) void run(volatile unsigned *out) {
            unsigned g = __builtin_amdgcn_workgroup_id_x();
            if (g == 0) __builtin_amdgcn_ds_gws_init(2, 0);
            out[g] = 1 << g;
            __builtin_amdgcn_ds_gws_barrier(2, 0);
            out[3 + g] = out[0] + out[1] + out[2];
        }";
    for target in ["gfx900", "gfx90a", "gfx1100"] {
        let mut gpu = Gpu::new(target);
        let out = gpu.upload(&[0u32; 6]);
        let registers = Compiled::new(target, "-O2", source).load(&mut gpu, 1, &[out]);
        gpu.run_cleanly(&registers, 3);
        assert_eq!(gpu.download::<u32>(out, 6), [1, 2, 4, 7, 7, 7], "{target}");
    }
}
