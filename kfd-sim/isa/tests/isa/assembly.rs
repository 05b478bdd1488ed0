//! The text that reports give for an instruction equals LLVM's.

use std::collections::BTreeSet;
use std::process::Command;

use kfd_sim_isa::Chip;

/// What the text leaves out: cache policies, and the suffixes of encodings.
fn plain(text: &str) -> String {
    let is_policy = |word: &&str| {
        ["glc", "slc", "dlc", "sc0", "sc1", "nt"].contains(word)
            || word.starts_with("scope:")
            || word.starts_with("th:")
    };
    let words: Vec<_> = text.split_whitespace().filter(|word| !is_policy(word)).collect();
    words.join(" ").replace("_e32", "").replace("_e64", "").replace(", null", ", 0x0")
}

#[test]
#[ignore = "needs clang-22 and llvm-objdump-22"]
fn accesses_and_plain_arithmetic_read_as_in_llvm() {
    let kernels = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/checks");
    let object = tempfile::NamedTempFile::new().unwrap();
    for target in ["gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let (chip, mut names) = (Chip::by_name(target).unwrap(), BTreeSet::new());
        for source in ["bugs.c", "idioms.c"] {
            let mut clang = Command::new("clang-22");
            clang.args([
                "--target=amdgcn-amd-amdhsa",
                "-nogpulib",
                "-nostdlibinc",
                "-O2",
                "-DBUG=1",
                "-c",
                source,
            ]);
            clang.arg(format!("-mcpu={target}")).arg("-o").arg(object.path()).current_dir(kernels);
            assert!(clang.status().unwrap().success());
            let listing = Command::new("llvm-objdump-22")
                .arg("-d")
                .arg(object.path())
                .output()
                .unwrap()
                .stdout;
            for (theirs, rest) in
                String::from_utf8(listing).unwrap().lines().filter_map(|it| it.split_once("//"))
            {
                let words: Vec<_> = rest
                    .split_whitespace()
                    .skip(1)
                    .map_while(|it| u32::from_str_radix(it, 16).ok())
                    .collect();
                let name = theirs.split_whitespace().next().unwrap();
                let families = [
                    "global_", "flat_", "scratch_", "buffer_", "ds_", "s_load", "v_add", "v_cmp_",
                    "v_mad", "s_and",
                ];
                let is_access =
                    ["load", "store", "atomic", "ds_"].iter().any(|verb| name.contains(verb));
                let is_plain = name.starts_with(['v', 's'])
                    && !theirs.contains(['.', '('])
                    && !theirs.contains("_sel");
                if families.iter().any(|family| name.starts_with(family)) && (is_access || is_plain)
                {
                    let ours = chip.disassemble(&words, target.starts_with("gfx9"));
                    assert_eq!(plain(&ours), plain(theirs), "on {target}");
                    names.insert(name.to_owned());
                }
            }
        }
        assert!(names.len() > 25, "only {names:?} on {target}");
    }
}
