//! Libraries as other people ship them. A variable names the folder that holds each.

use std::fs;
use std::path::{Path, PathBuf};

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa, Error, Feature, for_each_object};

use super::readelf::assert_agrees;
use super::shell;
use crate::files::{read, selected};

/// The files, not links, whose names hold `part`, in the folders that `variable` lists.
fn libraries(variable: &str, part: &str) -> Vec<PathBuf> {
    let folders = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    let entries = std::env::split_paths(&folders).flat_map(|folder| fs::read_dir(folder).unwrap());
    let files = entries.map(Result::unwrap).filter(|entry| entry.file_type().unwrap().is_file());
    let paths: Vec<_> = files
        .filter(|it| it.file_name().to_string_lossy().contains(part))
        .map(|it| it.path())
        .collect();
    assert!(!paths.is_empty(), "{variable} leads to no {part}");
    paths
}

/// The objects that we find in `file`, and how many we pass over as too old.
fn our_objects(file: &[u8]) -> (Vec<Vec<u8>>, usize) {
    let (mut objects, mut too_old) = (Vec::new(), 0);
    for_each_object(file, |found| {
        match found.parse() {
            Err(Error::VersionTooOld { .. }) => too_old += 1,
            parsed => objects.push(parsed?.as_bytes().to_vec()),
        }
        Ok::<_, Error>(())
    })
    .unwrap();
    (objects, too_old)
}

/// The objects that LLVM's tools find. No one tool does: llvm-objdump 22 extracts wrong bytes from
/// compressed bundles, and the bundler refuses older host IDs and all but one exact bundle.
fn llvms_objects(file: &[u8]) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("library"), file).unwrap();
    let fatbin = shell(folder, "llvm-objcopy-22 -O binary -j .hip_fatbin library -");
    if !fatbin.starts_with(b"CCOB") {
        shell(folder, "llvm-objdump-22 --offloading library");
    }
    for start in (0..fatbin.len()).step_by(4096).filter(|&at| fatbin[at..].starts_with(b"CCOB")) {
        fs::write(folder.join("bundle"), &fatbin[start..][..read(&fatbin, start + 8, 4)]).unwrap();
        let unbundle = r#"bundler="clang-offload-bundler-22 --type=o --input=bundle"
            ids=$($bundler --list | grep -v ^host-)
            $bundler --unbundle $(for id in $ids; do echo --targets=$id --output=$start.$id; done)"#;
        shell(folder, &format!("start={start}; {unbundle}"));
    }
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let objects = paths.filter(|path| path.to_string_lossy().contains("amdhsa"));
    objects.map(|path| fs::read(path).unwrap()).collect()
}

fn assert_library_agrees(path: &Path) {
    let file = fs::read(path).unwrap();
    let ((ours, _), theirs) = (our_objects(&file), llvms_objects(&file));
    assert!(ours.len() == theirs.len() && theirs.iter().all(|object| ours.contains(object)));
    let kernels: usize = std::thread::scope(|scope| {
        let halves = ours.chunks(ours.len().div_ceil(2));
        let workers: Vec<_> = halves
            .map(|half| scope.spawn(|| half.iter().map(|it| assert_agrees(it)).sum::<usize>()))
            .collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    println!(
        "{}: {} objects and {kernels} kernels agree",
        path.file_name().unwrap().display(),
        ours.len()
    );

    let suits_gfx90a = |object: &Vec<u8>| {
        let id = CodeObject::parse(object).unwrap().target_id();
        id.target == Target::GFX90A && id.xnack != Feature::On
    };
    let expected: Vec<_> = ours.into_iter().filter(suits_gfx90a).collect();
    assert!(selected(&file, DeviceIsa::new(Target::GFX90A)).unwrap() == expected);
}

#[test]
#[ignore = "needs llvm-22, and Debian's librocrand1 in $KFD_ROCRAND"]
fn rocrand_agrees_with_llvm() {
    libraries("KFD_ROCRAND", "librocrand.so").iter().for_each(|path| assert_library_agrees(path));
}

#[test]
#[ignore = "needs llvm-22, and PyPI's bitsandbytes in $KFD_BITSANDBYTES"]
fn bitsandbytes_agrees_with_llvm() {
    libraries("KFD_BITSANDBYTES", "_rocm").iter().for_each(|path| assert_library_agrees(path));
}

#[test]
#[ignore = "needs llvm-22, and Debian 12's libhsa-runtime64-1 in $KFD_HSA_RUNTIME"]
fn hsa_runtime_has_bare_objects_and_three_that_are_too_old() {
    let (objects, too_old) =
        our_objects(&fs::read(&libraries("KFD_HSA_RUNTIME", "libhsa-runtime64.so")[0]).unwrap());
    let kernels: usize = objects.iter().map(|object| assert_agrees(object)).sum();
    assert_eq!((objects.len(), kernels, too_old), (26, 260, 3));
}
