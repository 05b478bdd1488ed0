//! Containers and mistakes as the real compilers make them.

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, DeviceIsa};

use super::readelf::assert_agrees;
use super::shell;
use crate::files::{assert_mentions, kernel, refusal, selected};

const C: &str = "clang-22 --target=amdgcn-amd-amdhsa -nogpulib -nostdlibinc -O1 -o out";
const HIP: &str = "clang-22 -x hip -nogpulib -nogpuinc -O1 -fPIC --offload-arch=gfx90a:xnack+ \
                   --offload-arch=gfx1100 $KERNELS/loader/scale.hip";

/// The file `out` that a shell command writes.
fn made_by(command: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), command);
    std::fs::read(folder.path().join("out")).unwrap()
}

#[track_caller]
fn assert_gives_our_hip_kernels(command: &str, objects: usize) {
    let file = made_by(command);
    for device in [DeviceIsa::new(Target::GFX1100), DeviceIsa::new(Target::GFX90A).with_xnack(true)]
    {
        let chosen = selected(&file, device).unwrap_or_else(|error| panic!("{command}: {error}"));
        assert_eq!(chosen.len(), objects, "{command}");
        for bytes in chosen {
            assert_eq!(CodeObject::parse(&bytes).unwrap().target_id().target, device.target());
            assert_eq!(assert_agrees(&bytes), 2);
        }
    }
}

#[test]
#[ignore = "needs clang-22, clang-tools-22, lld-22 and llvm-22"]
fn clangs_containers_give_their_objects() {
    assert_gives_our_hip_kernels(&format!("{HIP} --offload-device-only -o out"), 1);
    assert_gives_our_hip_kernels(&format!("{HIP} --offload-new-driver -c -o out"), 1);
    let two_objects = format!("{HIP} -c -o a.o; cp a.o b.o");
    assert_gives_our_hip_kernels(
        &format!("{two_objects}; ld.lld-22 -shared -z muldefs a.o b.o -o out"),
        2,
    );
    assert_gives_our_hip_kernels(&format!("{two_objects}; llvm-ar-22 rc out a.o b.o"), 2);
    let binary = format!(
        "{HIP} --offload-device-only --no-gpu-bundle-output; mv *gfx90a* a.co; mv *gfx1100* b.co
         llvm-offload-binary-22 -o out --image=file=a.co,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=hip \
         --image=file=b.co,triple=amdgcn-amd-amdhsa,arch=gfx1100,kind=hip"
    );
    assert_gives_our_hip_kernels(&binary, 1);
}

#[cfg(feature = "compression")]
#[test]
#[ignore = "needs clang-22, clang-tools-22, lld-22 and llvm-22"]
fn clangs_compressed_bundles_give_their_objects() {
    for version in [2, 3] {
        let command = format!(
            "COMPRESSED_BUNDLE_FORMAT_VERSION={version} {HIP} --offload-compress -c -o out"
        );
        assert_gives_our_hip_kernels(&command, 1);
    }
}

#[test]
#[ignore = "needs clang-22, clang-tools-22 and lld-22"]
fn mistakes_made_with_clang_get_their_own_messages() {
    let saxpy = format!("{C} $KERNELS/saxpy.c");
    let pointers = format!("{C} -mcpu=gfx90a $KERNELS/loader/pointers.c");
    let source = |text: &str| format!("echo '{text}' > a.c; {C} -mcpu=gfx90a a.c");
    let unresolved =
        source("void missing(void); __attribute__((amdgpu_kernel)) void k(void) { missing(); }");
    for (command, part) in [
        (format!("{saxpy} -mcpu=gfx90a -c"), "never linked"),
        (format!("{saxpy} -mcpu=gfx90a -flto -c"), "bitcode"),
        (format!("{saxpy} -mcpu=gfx90a -S"), "not a code object"),
        (saxpy.clone(), "names no GPU"),
        (format!("{saxpy} -mcpu=gfx803"), "code for gfx803, but the GPU is gfx90a"),
        (format!("{saxpy} -mcpu=gfx90a:xnack+"), "is for gfx90a:xnack+"),
        (format!("{saxpy} -mcpu=gfx90a:sramecc+"), "is for gfx90a:sramecc+"),
        (format!("{} --target=amdgcn-- -c", source("int x;")), "OS ABI 0"),
        ("echo > a.s; clang-22 --target=amdgcn-amd-amdpal -c a.s -o out".into(), "amdpal"),
        (format!("{} --target=amdgcn-mesa-mesa3d -c", source("int x;")), "mesa3d"),
        (source("int main(void) { return 0; }"), "has no kernel"),
        (
            format!("{unresolved} -fvisibility=default -c; ld.lld-22 -shared out -o out"),
            "`missing`",
        ),
        (format!("{pointers} -Wl,-z,rel"), "REL table"),
        (format!("{pointers} -Wl,--pack-dyn-relocs=relr"), "RELR table"),
        (format!("{HIP} -fgpu-rdc -c -o out"), "bitcode"),
        (format!("{HIP} -fgpu-rdc --offload-new-driver -c -o out"), "bitcode"),
        ("cp /bin/sh out".into(), "host binary"),
    ] {
        assert_mentions(&refusal(&made_by(&command), Target::GFX90A), &[part]);
    }
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn a_bound_on_workgroups_is_read() {
    let source = "__attribute__((amdgpu_max_num_work_groups(5, 6, 7))) kernel void k(void) {}";
    let file = made_by(&format!("echo '{source}' > a.cl; {C} -mcpu=gfx1201 a.cl"));
    assert_agrees(&file);
    assert_eq!(kernel(&file, "k").metadata().unwrap().max_groups, [Some(5), Some(6), Some(7)]);
}

#[test]
#[ignore = "needs gcc-12-offload-amdgcn and llvm-22"]
fn gccs_programs_agree_with_readelf() {
    let file = made_by(
        r#"printf '%s\n' '#pragma omp declare target' 'int printf(const char *, ...);' \
             'int main(int count, char **words) { return printf("%d %s", count, *words); }' \
             '#pragma omp end declare target' > a.c
           gcc-12 -O2 -fopenmp -foffload=amdgcn-amdhsa -c a.c
           x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-12 -O2 -march=gfx900 -xlto a.o -o out"#,
    );
    assert_eq!(assert_agrees(&file), 3);
    assert!(CodeObject::parse(&file).unwrap().relocations().len() > 100);
    assert!(kernel(&file, "main").arguments().is_none());
}
