//! Seeded damage to good files: whatever is still accepted keeps the API's promises.

use kfd_elf_loader::{CodeObject, Error, HiddenValues, for_each_object};

use crate::files::*;

/// Uses all of an object, and gives its number of kernels.
fn exercise(object: &CodeObject<'_>) -> Result<usize, Error> {
    let size = object.image_bytes();
    assert!(
        object.globals().chain(object.functions()).all(|it| it.offset + it.size <= size as u64)
    );
    if size < 1 << 20 {
        let mut image = vec![0xaa; size + 8];
        let loaded = object.load(&mut image, BASE);
        let untouched = if loaded.is_ok() { size } else { 0 };
        assert!(image[untouched..] == vec![0xaa; size + 8 - untouched]);
    }
    object.kernels().try_fold(0, |count, kernel| {
        let kernel = kernel?;
        assert!(
            kernel.entry_offset() < size as u64 && kernel.descriptor_offset() + 64 <= size as u64
        );
        if let Some(arguments) = kernel.arguments() {
            let inside = arguments
                .clone()
                .filter(|it| it.slot.offset + it.slot.size <= kernel.kernarg_bytes());
            assert_eq!(inside.count(), arguments.len());
        }
        let mut kernarg = vec![0; kernel.kernarg_bytes() as usize];
        kernel.hidden_layout().fill(&mut kernarg, &HiddenValues::new([1; 3], [1; 3])).unwrap();
        Ok(count + 1)
    })
}

#[test]
fn damaged_files_give_errors_or_sound_objects() {
    let bundled = bundle(&[("gfx1030", GFX1030), ("gfx1100", BARE)]);
    let library =
        host_library(&[(".hip_fatbin", &bundled), (".data", &offload_binary("gfx1100", BARE))]);
    #[cfg(feature = "compression")]
    let packed = [0, 1].map(|method| crate::compressor::compressed(2, method, BARE, BARE.len()));
    #[cfg(not(feature = "compression"))]
    let packed: [Vec<u8>; 0] = [];
    let mut seeds = vec![POINTERS_V4, POINTERS_V5, OPENCL, MIXED, &bundled, &library];
    seeds.extend(packed.iter().map(Vec::as_slice));

    let mut random = fastrand::Rng::with_seed(2);
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..4000 {
        let mut file = random.choice(&seeds).unwrap().to_vec();
        for _ in 0..random.usize(1..5) {
            // Headers come first, and are where most can go wrong.
            let reach = random.choice([640, file.len(), file.len()]).unwrap().min(file.len() - 8);
            let value = random.choice([0, 1, 0xff, u64::MAX, 1 << 31]).unwrap()
                ^ random.u64(..2).wrapping_mul(random.u64(..));
            let width = 1 << random.usize(..4);
            file[random.usize(..reach) / width * width..][..width]
                .copy_from_slice(&value.to_le_bytes()[..width]);
        }
        match for_each_object(&file, |found| exercise(&found.parse()?).map(drop)) {
            Ok(()) => accepted += 1,
            Err(error) => {
                assert!(!error.to_string().contains(char::is_control));
                refused += 1;
            }
        }
    }
    assert!(accepted > 400 && refused > 400, "{accepted} accepted, {refused} refused");
}
