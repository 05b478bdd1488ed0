//! Dispatches. Addresses and bits are from Linux's `gc_*.h`, and the order of SGPRs from LLVM's
//! AMDGPU user guide.

use kfd_abi::{GpuAddr, KernelDescriptor, Target};
use kfd_pm4::dispatch::{Bindings, DispatchError, Geometry, LaunchShape, Limits, Program};
use kfd_pm4::scratch::{DeviceShape, ScratchLayout};

use crate::{A, B, assert_needs, registers, written};

const T: Target = Target::GFX1100;
const GRID: LaunchShape = LaunchShape::new([7, 5, 3], [8, 4, 2]);

fn descriptor(properties: u16, user_sgprs: u32) -> KernelDescriptor {
    KernelDescriptor {
        kernel_code_entry_byte_offset: -0x100,
        compute_pgm_rsrc3: 0x33,
        compute_pgm_rsrc2: user_sgprs << 1,
        kernel_code_properties: properties,
        ..Default::default()
    }
}

fn program(target: Target, descriptor: &KernelDescriptor) -> Result<Program, DispatchError> {
    Program::new(target, descriptor, A, Limits::new(160 << 10, 1024))
}

fn stream(program: &Program, grid: &LaunchShape, bindings: &Bindings<'_>) -> Vec<u32> {
    let geometry = program.geometry(grid).unwrap();
    assert_needs(program.setup_dwords(), |out| {
        program.write_setup(out, &geometry, bindings.scratch)
    });
    assert_needs(program.launch_dwords(), |out| program.write_launch(out, &geometry, bindings));
    let dwords = written(|out| {
        program.write_setup(out, &geometry, bindings.scratch)?;
        program.write_launch(out, &geometry, bindings)
    });
    // The quicker way must meet every expectation too.
    let mut quick = [u32::MAX; Program::MAX_DISPATCH_DWORDS];
    program.write_dispatch(&mut quick, &geometry, bindings.kernarg);
    if *bindings != Bindings::new(bindings.kernarg) {
        program.bind(&mut quick, bindings);
    }
    assert_eq!(quick[..dwords.len()], dwords);
    dwords
}

#[test]
fn a_kernel_with_only_arguments_takes_32_and_12_dwords() {
    let program = program(T, &descriptor(0x408, 15)).unwrap();
    let dwords = stream(&program, &GRID.with_start([10, 0, 1]), &Bindings::new(B));
    assert_eq!(dwords[..8], [0xc00f_7602, 0x204, 10, 0, 1, 8, 4, 2]);
    let launch =
        [0xc001_7602, 0x213, 0x5e, 0xc002_7602, 0x240, 0x2008, 1, 0xc003_1502, 17, 5, 4, 0x8001];
    assert_eq!(dwords[32..], launch);
    let registers = registers(T, &dwords);
    assert_eq!((registers[&0x2e0c], registers[&0x2e0d]), (0x1234_566f, 0x7f));
}

#[test]
fn each_generation_gets_its_rsrc3_priv_trap_bit_and_lds_unit() {
    for (target, rsrc3, privileged, trap_present, lds_units) in [
        (Target::GFX908, None, 0, 1, 6),
        (Target::GFX90A, Some(0x2e2d), 0, 1, 6),
        (Target::GFX950, Some(0x2e2d), 0, 1, 3),
        (Target::GFX1013, Some(0x2e28), 0, 1, 6),
        (Target::GFX1103, Some(0x2e28), 1, 1, 6),
        (Target::GFX1151, Some(0x2e28), 0, 1, 6),
        (Target::GFX1200, Some(0x2e28), 0, 0, 6),
    ] {
        let program = program(
            target,
            &KernelDescriptor { group_segment_fixed_size: 2000, ..descriptor(0, 0) },
        )
        .unwrap();
        let mut registers =
            registers(target, &stream(&program, &GRID.with_dynamic_lds(561), &Bindings::new(B)));
        assert_eq!(rsrc3.and_then(|address| registers.remove(&address)), rsrc3.map(|_| 0x33));
        assert_eq!(registers[&0x2e12], privileged << 20, "{target}");
        assert_eq!(registers[&0x2e13], lds_units << 15 | trap_present << 6, "{target}");
        let others = (0x04..=0x13).chain([0x15, 0x18]).chain(0x1b..=0x1e);
        assert!(registers.into_keys().eq(others.map(|low| 0x2e00 + low)), "{target}");
    }
}

/// Linux's `update_mqd` sets bit 23 for a queue with GWS, from GC 9.4.2 on and only on GFX9.
#[test]
fn a_cooperative_dispatch_keeps_the_drivers_force_simd_dist() {
    for &target in Target::PROCESSORS {
        let plain = program(target, &descriptor(8, 2)).unwrap();
        let limits = |program: &Program| {
            let grid = LaunchShape::new([1; 3], [64, 1, 1]);
            registers(target, &stream(program, &grid, &Bindings::new(A)))[&0x2e15]
        };
        let is_set = ["gfx90a", "gfx942", "gfx950"].contains(&target.name());
        let expected = (0, u32::from(is_set) << 23);
        assert_eq!((limits(&plain), limits(&plain.cooperative())), expected, "{target}");
    }
}

fn scratch(program: &Program, geometry: &Geometry) -> ScratchLayout {
    let shape = DeviceShape::new(4, 1);
    let need = program.scratch_need(shape, geometry, 0).unwrap();
    need.layout(GpuAddr::new(0x5a12_3401_0000), need.min_bytes()).unwrap()
}

#[test]
fn all_user_sgprs_come_in_order_and_preloading_skips_the_prologue() {
    let mut descriptor = KernelDescriptor {
        private_segment_fixed_size: 16,
        kernarg_preload: 3 << 7 | 1,
        ..descriptor(0x7f, 16)
    };
    descriptor.compute_pgm_rsrc2 |= 1;
    let program = program(Target::GFX90A, &descriptor).unwrap();
    assert_eq!(program.preload(), 3..4);
    let layout = scratch(&program, &program.geometry(&GRID).unwrap());
    let mut bindings = Bindings::new(B);
    (bindings.dispatch_packet, bindings.queue) =
        (GpuAddr::new(0x2_0000_0040), GpuAddr::new(0x3_0000_0080));
    (bindings.dispatch_id, bindings.scratch, bindings.preload) = (0x4_0000_0005, &layout, &[99]);

    let registers = registers(Target::GFX90A, &stream(&program, &GRID, &bindings));
    let sgprs: Vec<_> = registers.range(0x2e40..).map(|(_, &value)| value).collect();
    assert_eq!(sgprs[..4], [0x3401_0000, 0x8000_5a12, 1024, 0x00ea_4fac]);
    assert_eq!(sgprs[4..], [0x40, 2, 0x80, 3, 0x2008, 1, 5, 4, 0x3401_0000, 0x5a12, 16, 99]);
    assert_eq!(
        [0x2e0c, 0x2e10, 0x2e11, 0x2e18].map(|at| registers[&at]),
        [0x1234_5670, 0x1234_0100, 0x5a, 0x1001]
    );

    let (mut ring, larger) =
        ([0; 64], program.geometry(&LaunchShape::new([1; 3], [128, 1, 1])).unwrap());
    let mut out = kfd_pm4::Cursor::new(&mut ring);
    for layout in [layout, ScratchLayout::NONE] {
        let result = program.write_setup(&mut out, &larger, &layout);
        assert!(matches!(
            result,
            Err(DispatchError::ScratchLayout { waves: 2, wave_bytes: 1024, .. })
        ));
    }
    let result = program.write_launch(&mut out, &larger, &Bindings::new(B));
    assert!(matches!(result, Err(DispatchError::Preload { needed: 1, given: 0, .. })));
}

#[test]
fn scratch_alone_is_bound_before_and_after_the_arguments() {
    let mut descriptor = KernelDescriptor { private_segment_fixed_size: 16, ..descriptor(0x69, 9) };
    descriptor.compute_pgm_rsrc2 |= 1;
    let program = program(Target::GFX90A, &descriptor).unwrap();
    let (geometry, mut out) = (program.geometry(&GRID).unwrap(), [0; Program::MAX_DISPATCH_DWORDS]);
    program.write_dispatch(&mut out, &geometry, B);
    program.bind_scratch(&mut out, &scratch(&program, &geometry));

    let dwords = program.setup_dwords() + program.launch_dwords();
    let registers = registers(Target::GFX90A, &out[..dwords]);
    let sgprs: Vec<_> = registers.range(0x2e40..).map(|(_, &value)| value).collect();
    assert_eq!(sgprs[..4], [0x3401_0000, 0x8000_5a12, 1024, 0x00ea_4fac]);
    assert_eq!(sgprs[4..], [0x2008, 1, 0x3401_0000, 0x5a12, 16]);
    assert_eq!([0x2e10, 0x2e11, 0x2e18].map(|at| registers[&at]), [0x1234_0100, 0x5a, 0x1001]);
}

#[test]
fn a_repeat_sets_the_registers_of_the_arguments_if_there_are_any() {
    for (properties, sgprs, set) in
        [(8, 2, [0xc002_7602, 0x240]), (9, 6, [0xc002_7602, 0x244]), (1, 4, [0xc002_1002, 0])]
    {
        let program = program(Target::GFX900, &descriptor(properties, sgprs)).unwrap();
        let repeat = program.repeat([7, 5, 3], B);
        assert_eq!(repeat[..2], set);
        assert_eq!(repeat[2..], [0x2008, 1, 0xc003_1502, 7, 5, 3, 1]);
    }
}

#[test]
fn a_descriptor_that_the_gpu_cannot_honour_is_refused() {
    let refusal = |target, descriptor| program(target, &descriptor).unwrap_err().to_string();
    assert!(refusal(Target::GFX900, descriptor(0x400, 0)).contains("32 lanes, which gfx900 lacks"));
    assert!(refusal(T, descriptor(1, 4)).contains("scratch buffer descriptor"));
    assert!(refusal(T, descriptor(0xa, 2)).contains("4 user SGPRs, but has room for 2"));
    assert!(refusal(T, descriptor(8, 17)).contains("17 user SGPRs, but has room for 16"));
    for offset in [4, 1 << 48, i64::MIN] {
        let descriptor =
            KernelDescriptor { kernel_code_entry_byte_offset: offset, ..descriptor(0, 0) };
        assert!(refusal(T, descriptor).contains("multiple of 256 below 2^48"));
    }
    let huge = KernelDescriptor { group_segment_fixed_size: u32::MAX, ..descriptor(0, 0) };
    assert!(refusal(T, huge).contains("exceed the GPU's 163840"));
}

#[test]
fn a_grid_is_checked_at_each_limit() {
    let descriptor = KernelDescriptor { group_segment_fixed_size: 1, ..descriptor(0, 0) };
    let program = Program::new(T, &descriptor, A, Limits::new(65536, 256)).unwrap();
    let check =
        |grid: LaunchShape| program.geometry(&grid).map(drop).map_err(|error| error.to_string());
    let widest = LaunchShape::new([(1 << 24) - 1, 1, 1], [256, 1, 1]).with_dynamic_lds(65535);
    assert_eq!(check(widest), Ok(()));
    for (grid, cause) in [
        (widest.with_start([1, 0, 0]), "end by 16777215"),
        (GRID.with_start([0, 0, u32::MAX]), "workgroups in z"),
        (LaunchShape::new([1, 0, 1], [1; 3]), "0 workgroups in y"),
        (LaunchShape::new([1; 3], [257, 1, 1]), "257x1x1 threads is not from 1 to the 256"),
        (LaunchShape::new([1; 3], [1, 1, 0]), "1x1x0"),
        (LaunchShape::new([1; 3], [0x8000_0001, 2, 1]), "2147483649x2x1"),
        (widest.with_dynamic_lds(65536), "1 bytes of static and 65536 of dynamic"),
        (widest.with_dynamic_lds(u32::MAX), "LDS"),
    ] {
        let message = check(grid).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn geometries_claim_the_same_setup_exactly_when_they_write_it() {
    let program = program(T, &descriptor(0x408, 2)).unwrap();
    let grids = [
        GRID,
        GRID.with_dynamic_lds(4096),
        GRID.with_start([0, 0, 1]),
        LaunchShape::new([1; 3], GRID.block),
        LaunchShape::new(GRID.groups, [64, 1, 1]),
    ];
    let geometries = grids.map(|grid| program.geometry(&grid).unwrap());
    let setup = |geometry| written(|out| program.write_setup(out, geometry, &ScratchLayout::NONE));
    for other in &geometries {
        assert_eq!(geometries[0].same_setup(other), setup(&geometries[0]) == setup(other));
    }
}

/// The threads are the SIMDs of a CU or WGP, times the lanes, times the occupancy that llc gives.
#[test]
fn a_workgroup_whose_registers_do_not_fit_is_refused() {
    const WAVE32: u16 = 1 << 10;
    const WGP_MODE: u32 = 1 << 29;
    for (target, properties, rsrc1, threads) in [
        (Target::GFX906, 0, 256 / 4 - 1, 256),
        (Target::GFX90A, 0, 256 / 8 - 1, 512),
        (Target::GFX1100, WAVE32, WGP_MODE | (192 / 8 - 1), 1024),
        (Target::GFX1102, WAVE32, WGP_MODE | (192 / 8 - 1), 640),
        (Target::GFX1102, WAVE32, 192 / 8 - 1, 320),
    ] {
        let descriptor = KernelDescriptor { compute_pgm_rsrc1: rsrc1, ..descriptor(properties, 0) };
        let program = program(target, &descriptor).unwrap();
        let fits = |threads| program.geometry(&LaunchShape::new([1; 3], [threads, 1, 1])).is_ok();
        assert!(fits(threads) && !fits(threads + 1), "{target}");
    }
}
