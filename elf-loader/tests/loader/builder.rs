//! Objects from the builder. `llvm::readelf` holds them against LLVM's tools.

use arbitrary::Unstructured;
use kfd_abi::{KernelDescriptor, OnTarget, Target};
use kfd_elf_loader::{ArgumentKind, CodeObject, HiddenKind, ObjectBuilder};

use crate::files::{BASE, assert_mentions, load_at, read};

/// From inputs of every length, the empty one too.
pub(crate) fn arbitrary_objects(count: usize) -> impl Iterator<Item = (Target, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(5);
    (0..count).map(move |index| {
        let input: Vec<u8> = (0..index * 37 % 1000).map(|_| random.u8(..)).collect();
        let OnTarget::<ObjectBuilder>(target, object) =
            Unstructured::new(&input).arbitrary().unwrap();
        (target, object.build().unwrap_or_else(|error| panic!("{error}: {object:?}")))
    })
}

#[test]
fn every_arbitrary_object_builds_and_loads_for_its_target() {
    for (target, file) in arbitrary_objects(500) {
        assert_eq!(CodeObject::parse(&file).unwrap().target_id().target, target);
        load_at(&file, BASE).unwrap();
    }
}

#[test]
fn what_goes_in_is_found_in_the_image() {
    let arguments = [1, 8, 2, 12].map(|size| (ArgumentKind::ByValue, size));
    let file = ObjectBuilder::new(Target::GFX90A)
        .kernel("first", KernelDescriptor::default(), b"code", &[])
        .kernel("second", KernelDescriptor::default(), b"more", &arguments)
        .pointer("cursor", "table")
        .global("table", b"bytes")
        .build()
        .unwrap();
    let (object, image) = (CodeObject::parse(&file).unwrap(), load_at(&file, BASE).unwrap());
    let kernel = object.kernel("second").unwrap().unwrap();
    assert!(image[kernel.entry_offset() as usize..].starts_with(b"more"));
    // As C lays out a char, a long, a short and three ints.
    let offsets: Vec<_> = kernel.arguments().unwrap().map(|it| it.slot.offset).collect();
    assert_eq!((offsets, kernel.kernarg_bytes()), (vec![0, 8, 16, 20], 32));
    let cursor = read(&image, object.global("cursor").unwrap().offset as usize, 8);
    assert!(image[cursor - BASE.get() as usize..].starts_with(b"bytes"));
}

#[test]
fn a_plan_that_gives_no_valid_object_is_refused() {
    let new = || ObjectBuilder::new(Target::GFX1100);
    let kernel = |code, arguments| new().kernel("k", KernelDescriptor::default(), code, arguments);
    for (plan, cause) in [
        (kernel(b"code", &[]).global("k.kd", &[]), "used twice"),
        (new().global("a\0b", &[1]), "zero byte"),
        (new().pointer("p", "absent"), "leads nowhere"),
        (kernel(b"", &[]), "outside the code"),
        (kernel(b"code", &[(ArgumentKind::Hidden(HiddenKind::GridDims), 8)]), "wrong size"),
        (kernel(b"code", &[(ArgumentKind::ByValue, u32::MAX); 2]), "kernel arguments"),
    ] {
        assert_mentions(&plan.build().unwrap_err().to_string(), &[cause]);
    }
}
