//! The code objects in other people's libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use differential::gpu::{Choice, Gpu};
use differential::tools::TARGETS;
use kfd::loader::{CodeObject, Error, for_each_object};
use kfd::{Executable, GpuAddr, Kernel, Target};
use kfd_sim_isa::{Chip, Support};
use zerocopy::IntoBytes;

pub(crate) type Objects = Vec<(Target, Vec<u8>)>;

pub(crate) fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

pub(crate) fn objects_in(file: &Path) -> Objects {
    let mut objects = Vec::new();
    for_each_object(&fs::read(file).unwrap(), |found| {
        objects.extend(found.labelled_target().map(|target| (target, found.bytes.to_vec())));
        Ok::<_, Error>(())
    })
    .unwrap();
    objects
}

/// A library's code, loaded on a software GPU.
pub(crate) struct Loaded {
    pub(crate) gpu: Gpu,
    pub(crate) target: &'static str,
    code: Vec<Executable>,
}

impl Loaded {
    /// The one kernel whose mangled name starts with `prefix`.
    pub(crate) fn kernel(&self, prefix: &str) -> Kernel {
        let mut matches = self.code.iter().flat_map(|code| {
            let names = code.kernel_names().map(|name| name.to_string());
            names.filter(|name| name.starts_with(prefix)).map(|name| code.kernel(&name).unwrap())
        });
        let kernel = matches.next().unwrap_or_else(|| panic!("no kernel starts with {prefix}"));
        assert!(matches.next().is_none(), "several kernels start with {prefix}");
        kernel
    }
}

/// Calls `test` for each tested target that `objects` has code for, which must be `count` targets.
pub(crate) fn on_each_target(objects: &Objects, count: usize, test: impl Fn(&mut Loaded)) {
    let mut tested = 0;
    for target in TARGETS {
        let gpu = Gpu::open(Choice::Software(target)).unwrap();
        let suitable = objects.iter().filter(|(made_for, _)| *made_for == gpu.device.target());
        let code: Vec<_> = suitable.map(|(_, object)| gpu.device.load(object).unwrap()).collect();
        if !code.is_empty() {
            test(&mut Loaded { gpu, target, code });
            tested += 1;
        }
    }
    assert_eq!(tested, count);
}

/// The words of each function, and whether its waves have 64 lanes.
fn functions(object: &[u8]) -> Vec<(Vec<u32>, bool)> {
    let object = CodeObject::parse(object).unwrap();
    let mut image = vec![0u32; object.image_bytes().div_ceil(4)];
    object.load(image.as_mut_bytes(), GpuAddr::new(1 << 32)).unwrap();
    let wave64 = object.kernels().any(|kernel| kernel.unwrap().wave_lanes() == 64);
    let words = |offset: u64, size: u64| image[offset as usize / 4..][..size as usize / 4].to_vec();
    object.functions().map(|symbol| (words(symbol.offset, symbol.size), wave64)).collect()
}

/// Decodes all code for the targets that are modelled, and fails on an instruction that would not execute.
pub(crate) fn assert_every_instruction_executes(library: &str, objects: &Objects) {
    let (mut mnemonics, mut refused, mut total) = (BTreeSet::new(), BTreeMap::new(), 0);
    let (mut targets, mut left_out) = (BTreeSet::new(), BTreeSet::new());
    for (target, object) in objects {
        let target = target.to_string();
        let Some(chip) = Chip::by_name(&target) else {
            left_out.insert(target);
            continue;
        };
        targets.insert(target.clone());
        for (code, wave64) in functions(object) {
            let mut rest = &code[..];
            while !rest.is_empty() {
                let decoded = chip.decode(rest, wave64);
                if decoded.support != Support::Executes {
                    refused.insert((target.clone(), decoded.mnemonic), decoded.support);
                }
                mnemonics.insert(decoded.mnemonic);
                rest = &rest[decoded.dwords.max(1)..];
                total += 1;
            }
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
    assert!(total > 100_000, "only {total} instructions were found");
    println!("{library}: {total} instructions with {} mnemonics execute", mnemonics.len());
    println!("{library}: that is for {targets:?}; there is no model of {left_out:?}");
}
