//! Scratch sizes. The rules are those of ROCr's `FillComputeTmpRingSize` and its later forms.

use kfd_abi::Target;
use kfd_pm4::dispatch::DispatchError;
use kfd_pm4::scratch::{DeviceShape, ScratchLayout, ScratchNeed};

use crate::A;

const fn shape(compute_units: u32, engines: u32, xccs: u32) -> DeviceShape {
    DeviceShape::new(compute_units, engines).with_xccs(xccs)
}

fn tmpring(need: ScratchNeed, bytes: u64) -> u32 {
    need.layout(A, bytes).unwrap().tmpring_size().into()
}

#[test]
fn waves_count_per_gpu_per_xcc_or_per_engine() {
    for (target, shape, lanes, expected, waves) in [
        (Target::GFX906, shape(60, 4, 1), 64, 7 << 12 | 1920, 1920),
        (Target::GFX942, shape(304, 32, 8), 64, 7 << 12 | 1280, 1280),
        (Target::GFX1030, shape(80, 4, 1), 32, 4 << 12 | 2560, 2560),
        (Target::GFX1100, shape(84, 6, 1), 32, 13 << 12 | 448, 2688),
    ] {
        let need = ScratchNeed::new(target, shape, 100, lanes, 4).unwrap();
        assert_eq!(tmpring(need, u64::MAX), expected, "{target}");
        assert_eq!(need.full_bytes(), waves * u64::from(need.wave_bytes()));
    }
}

#[test]
fn waves_never_spill_out_of_their_twelve_bits() {
    let need = ScratchNeed::new(Target::GFX90A, shape(140, 8, 1), 16, 64, 1).unwrap();
    assert_eq!(tmpring(need, u64::MAX), 1 << 12 | 4088);
}

#[test]
fn a_short_allocation_loses_waves_down_to_one_workgroup_an_engine() {
    let need = ScratchNeed::new(Target::GFX1030, shape(80, 4, 1), 32, 32, 8).unwrap();
    assert_eq!(need.min_bytes(), 32 * 1024);
    assert_eq!(tmpring(need, 39 * 1024), 1 << 12 | 36);
    let refusal = need.layout(A, 32767);
    assert!(matches!(
        refusal,
        Err(DispatchError::ScratchTooSmall { bytes: 32767, min: 32768, .. })
    ));
}

#[test]
fn the_stack_is_bounded_by_the_wave_size_field() {
    for (target, lanes, max) in [
        (Target::GFX900, 64, 131_056),
        (Target::GFX1100, 32, 262_136),
        (Target::GFX1201, 32, 2_097_144),
    ] {
        let need = |bytes| ScratchNeed::new(target, shape(64, 4, 1), bytes, lanes, 1);
        assert!(need(max).unwrap().full_bytes() < 1 << 32);
        let Err(DispatchError::StackTooLarge { bytes, max: limit, .. }) = need(max + 1) else {
            panic!("a stack of over {max} bytes is not too large")
        };
        assert_eq!((bytes, limit), (max + 1, max));
    }
}

#[test]
fn any_figures_give_an_error_or_a_layout_within_the_allocation() {
    let (mut rng, mut layouts) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..50_000 {
        let target = *rng.choice(Target::SUPPORTED).unwrap();
        let mut figure = |usual: u32| {
            if rng.u8(..8) == 0 { rng.u32(..) >> rng.u32(..32) } else { rng.u32(..=usual) }
        };
        let shape = DeviceShape::new(figure(304), figure(32))
            .with_xccs(figure(8))
            .with_slots_per_cu(figure(32));
        let (lane_bytes, lanes, waves) = (figure(1 << 16), figure(64), figure(32));
        let Ok(need) = ScratchNeed::new(target, shape, lane_bytes, lanes, waves) else { continue };
        let bytes = rng.u64(need.min_bytes()..=2 * need.full_bytes());
        let layout = need.layout(A, bytes).unwrap();
        assert!(layout.serves(&need) && layout.bytes() <= bytes.min(need.full_bytes()));
        assert!(u64::from(layout.wave_bytes()) >= u64::from(lane_bytes) * u64::from(lanes));
        layouts += usize::from(layout != ScratchLayout::NONE);
    }
    assert!(layouts > 10_000);
}
