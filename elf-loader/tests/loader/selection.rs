//! Which objects a device gets.

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa, select_first};

use crate::files::*;

const ON_GFX1030: DeviceIsa = DeviceIsa::new(Target::GFX1030);
const ON_GFX1032: DeviceIsa = DeviceIsa::new(Target::GFX1032);

/// Asserts that `device` gets `expected` from a bundle of `objects`, in whichever order.
#[track_caller]
fn assert_picks(objects: &[&[u8]], device: DeviceIsa, expected: &[u8]) {
    let mut entries: Vec<_> = objects.iter().map(|&object| ("unread", object)).collect();
    for _ in 0..entries.len() {
        entries.rotate_left(1);
        assert!(selected(&bundle(&entries), device).unwrap() == [expected]);
    }
}

#[test]
fn the_covering_bundle_has_code_for_every_supported_gpu_in_every_mode() {
    for &target in Target::PROCESSORS {
        for (xnack, sramecc) in [(false, false), (true, false), (false, true), (true, true)] {
            let device = DeviceIsa::new(target).with_xnack(xnack).with_sramecc(sramecc);
            let bytes = select_first(COVERING_BUNDLE, &device).unwrap();
            assert_eq!(
                CodeObject::parse(&bytes).unwrap().target_id().target,
                target.generic().unwrap_or(target)
            );
        }
    }
}

#[test]
fn exact_beats_generic_which_beats_a_sibling() {
    let objects = [GFX10_3_GENERIC, GFX1030, GFX90A];
    assert_picks(&objects, ON_GFX1030, GFX1030);
    assert_picks(&objects, ON_GFX1032.with_siblings(true), GFX10_3_GENERIC);
    assert_picks(&objects[1..], ON_GFX1032.with_siblings(true), GFX1030);
    assert_mentions(&refusal(GFX1030, Target::GFX1032), &["-mcpu=gfx1032", "sibling gfx1030"]);
}

#[test]
fn code_built_for_the_modes_beats_code_for_any() {
    let (objects, device) =
        ([GFX90A, GFX90A_XNACK, GFX90A_ECC_NO_XNACK], DeviceIsa::new(Target::GFX90A));
    assert_picks(&objects, device, GFX90A);
    assert_picks(&objects, device.with_xnack(true), GFX90A_XNACK);
    assert_picks(&objects, device.with_sramecc(true), GFX90A_ECC_NO_XNACK);
    assert_picks(&objects, device.with_sramecc(true).with_xnack(true), GFX90A_XNACK);
}

#[test]
fn an_unusable_object_does_not_spoil_its_bundle() {
    let (too_old, unknown_gpu) = (patched(GFX1030, 8, &[1]), patched(GFX1030, 48, &[0xfe]));
    let objects = [&too_old, &unknown_gpu, &GFX1030[..900], b"BC\xc0\xde", b"", GFX10_3_GENERIC];
    assert_picks(&objects, ON_GFX1030, GFX10_3_GENERIC);
}

#[test]
fn each_bundle_of_a_library_gives_its_own_best() {
    let bundles = [
        bundle(&[("gfx1030", GFX1030), ("gfx10-3-generic", GFX10_3_GENERIC)]),
        bundle(&[("gfx90a", GFX90A)]),
        bundle(&[("gfx10-3-generic", GFX10_3_GENERIC)]),
    ];
    let library = host_library(&[(".hip_fatbin", &bundles.join(&[0; 77][..]))]);
    assert!(selected(&library, ON_GFX1030).unwrap() == [GFX1030, GFX10_3_GENERIC]);
}

#[test]
fn of_objects_outside_bundles_all_the_best_are_given() {
    let objects = [GFX10_3_GENERIC, GFX1030, GFX90A, GFX1030];
    let file = objects.map(|object| offload_binary("unread", object)).concat();
    assert!(selected(&file, ON_GFX1030).unwrap() == [GFX1030, GFX1030]);
}

#[test]
fn the_error_is_about_what_comes_nearest_to_the_device() {
    let file = bundle(&[
        ("gfx1201", b"BC\xc0\xde"),
        ("gfx1030", GFX1030),
        ("gfx90a:xnack+", GFX90A_XNACK),
    ]);
    assert_mentions(&refusal(&file, Target::GFX1201), &["bitcode"]);
    assert_mentions(
        &refusal(&file, Target::GFX90A),
        &["for gfx90a:xnack+", "as gfx90a:sramecc-:xnack-"],
    );
    assert_mentions(
        &refusal(&file, Target::GFX1100),
        &["for gfx90a, gfx1030,", "is gfx1100", "-mcpu=gfx1100"],
    );
}
