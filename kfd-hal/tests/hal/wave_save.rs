use kfd_abi::GpuAddr;
use kfd_hal::{EventId, Gpu, NodeProperties, WaveSaveArea};
use zerocopy::IntoBytes;

fn gpu(version: u32, units: u32, more: &str) -> Gpu {
    let text = format!("gfx_target_version {version}\nsimd_count {units}\nsimd_per_cu 1\n{more}");
    Gpu::from_properties(1, NodeProperties::parse(text.as_bytes()).unwrap()).unwrap()
}

fn sizes(area: WaveSaveArea) -> (u32, u32, u64) {
    (area.control_stack_bytes, area.bytes_per_xcc, area.total_bytes)
}

const MI300X: &str = "num_xcc 8\narray_count 32\nsimd_arrays_per_engine 1";

#[test]
fn the_formula_gives_the_sizes_that_real_drivers_took() {
    // From fixes to ROCm (rocm-systems, pull request 11299) and tinygrad (137ad5519f).
    assert_eq!(sizes(gpu(100102, 20, "").wave_save_area()), (0x2000, 0x6a_6000, 0x6a_b000));
    assert_eq!(sizes(gpu(110000, 96, "").wave_save_area()), (0xa000, 0x2be_a000, 0x2c0_2000));
    // What the driver put in sysfs on a Radeon 860M, a gfx1201 card and an MI300X.
    for (gpu, stack, area) in [
        (gpu(110502, 8, ""), 4096, 2_789_376),
        (gpu(120001, 64, ""), 28672, 30_699_520),
        (gpu(90402, 304, MI300X), 12288, 23_203_840),
    ] {
        let got = gpu.wave_save_area();
        assert_eq!((got.control_stack_bytes, got.bytes_per_xcc), (stack, area), "{}", gpu.target());
        assert_eq!(gpu.fallback_wave_save_area(), None);
    }
}

#[test]
fn each_special_case_of_the_drivers_formula_applies() {
    let capped_stack = gpu(100300, 80, "").wave_save_area();
    assert_eq!(capped_stack.control_stack_bytes, 0x7000);
    let capped_waves = gpu(90000, 64, "array_count 4\nsimd_arrays_per_engine 1").wave_save_area();
    assert_eq!(capped_waves.debug_bytes_per_xcc, 4 * 512 * 32);
    let large_lds = gpu(90500, 256, &format!("{MI300X}\nlds_size_in_kb 160")).wave_save_area();
    assert_eq!(large_lds.bytes_per_xcc, 0x3000 + 32 * (0x8_0000 + 0x2_8000 + 0x5000));
}

#[test]
fn gfx1151_has_a_smaller_candidate_unless_the_driver_states_the_size() {
    let silent = gpu(110501, 40, "");
    assert_eq!(silent.wave_save_area().bytes_per_xcc, 0x4000 + 40 * 0x7_5000);
    assert_eq!(silent.fallback_wave_save_area().unwrap().bytes_per_xcc, 0x4000 + 40 * 0x5_5000);

    let stated = gpu(110501, 40, "cwsr_size 1048576\nctl_stack_size 8192");
    assert_eq!(sizes(stated.wave_save_area()), (8192, 1 << 20, (1 << 20) + 40 * 32 * 32));
    assert_eq!(stated.fallback_wave_save_area(), None);
}

#[test]
fn a_gfx1151_area_overflows_by_the_registers_that_the_driver_forgot() {
    let (silent, missing) = (gpu(110501, 40, ""), 40 * (0x6_0000 - 0x4_0000));
    assert_eq!(silent.wave_save_area().overflow_bytes, 0);
    assert_eq!(silent.fallback_wave_save_area().unwrap().overflow_bytes, missing);
    let stated = format!("cwsr_size {}\nctl_stack_size 16384", 0x4000 + 40 * 0x5_5000);
    assert_eq!(gpu(110501, 40, &stated).wave_save_area().overflow_bytes, missing);
    assert_eq!(gpu(110000, 40, &stated).wave_save_area().overflow_bytes, 0);
}

#[test]
fn every_chiplets_header_points_at_the_debug_area_after_the_last() {
    let area = gpu(90402, 304, MI300X).wave_save_area();
    let headers: Vec<_> = area.headers(GpuAddr::new(0x1_0000_0008), EventId(9)).collect();
    assert_eq!(headers.len(), 8);
    for (xcc, (offset, header)) in (0..).zip(headers) {
        assert_eq!(offset, u64::from(xcc) * 23_203_840);
        let words: [u32; 10] = [0, 0, 0, 0, (8 - xcc) * 23_203_840, 8 * 38 * 40 * 32, 8, 1, 9, 0];
        assert_eq!(header.as_bytes(), words.as_bytes());
    }
}
