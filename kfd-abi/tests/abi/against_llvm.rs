//! The hand-written tables, against what LLVM does and documents.

use std::io::Write;
use std::process::{Command, Stdio};

use kfd_abi::properties::{Rsrc3, ScratchBase};
use kfd_abi::{Generation, KernelDescriptor, Target, elf};

/// What an LLVM tool makes of `source`; `None` if it refuses.
fn run(tool: &str, options: &[&str], target: Target, source: &str) -> Option<Vec<u8>> {
    let mut child = Command::new(tool)
        .args(options)
        .arg(format!("-mcpu={target}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let done = child.wait_with_output().unwrap();
    done.status.success().then_some(done.stdout)
}

/// Assembles a kernel descriptor with these directives; `None` if LLVM refuses them.
fn assemble(target: Target, directives: &str) -> Option<Vec<u8>> {
    let source = format!(
        ".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n\
         .amdhsa_group_segment_fixed_size {MARK}\n{directives}\n.end_amdhsa_kernel\n"
    );
    run("llvm-mc-22", &["-triple=amdgcn-amd-amdhsa", "-filetype=obj"], target, &source)
}

/// The descriptor's first field, by which it is found in the object.
const MARK: u32 = 0xABCD;

fn descriptor(object: &[u8]) -> KernelDescriptor {
    let bytes = object.windows(64).find(|bytes| bytes.starts_with(&MARK.to_le_bytes()));
    KernelDescriptor::from_bytes(bytes.unwrap().try_into().unwrap())
}

#[test]
#[ignore = "needs llvm-22"]
fn each_target_has_the_number_and_features_that_llvm_gives_it() {
    for &target in Target::SUPPORTED {
        let properties = target.properties().unwrap();
        // Mandatory where there is such a field, and refused elsewhere.
        let base = if properties.rsrc3 == Rsrc3::Gfx90a { ".amdhsa_accum_offset 8" } else { "" };
        let object = assemble(target, base).unwrap_or_else(|| panic!("{target}"));
        let flags = u32::from_le_bytes(object[48..52].try_into().unwrap());
        assert_eq!(Target::from_elf_machine(flags & elf::EF_AMDGPU_MACH), Ok(target));
        assert_eq!(target.has_xnack(), flags & elf::EF_AMDGPU_FEATURE_XNACK_V4 != 0, "{target}");
        assert_eq!(
            target.has_sramecc(),
            flags & elf::EF_AMDGPU_FEATURE_SRAMECC_V4 != 0,
            "{target}"
        );
        assert_eq!(properties.wave32, descriptor(&object).wave_lanes() == 32, "{target}");

        let accepts = |directive| assemble(target, &format!("{base}\n{directive}")).is_some();
        let preloads = accepts(".amdhsa_user_sgpr_kernarg_preload_length 0");
        assert_eq!(properties.kernarg_preload, preloads, "{target}");
        let from_sgprs = accepts(".amdhsa_user_sgpr_flat_scratch_init 1");
        assert_eq!(properties.scratch.base == ScratchBase::UserSgprs, from_sgprs, "{target}");
    }
}

#[test]
#[ignore = "needs llvm-22"]
fn a_descriptor_reads_as_its_directives_say() {
    let directives = ".amdhsa_accum_offset 8\n.amdhsa_kernarg_size 40\n\
        .amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_user_sgpr_kernarg_preload_length 5\n\
        .amdhsa_user_sgpr_kernarg_preload_offset 3\n.amdhsa_uses_dynamic_stack 1\n\
        .amdhsa_system_vgpr_workitem_id 2\n.amdhsa_float_denorm_mode_32 1";
    let kernel = descriptor(&assemble(Target::GFX942, directives).unwrap());
    assert_eq!(
        (kernel.kernarg_size, kernel.preload().length(), kernel.preload().offset()),
        (40, 5, 3)
    );
    assert!(
        kernel.properties().uses_dynamic_stack() && !kernel.properties().enable_sgpr_queue_ptr()
    );
    assert_eq!(kernel.rsrc1().float_denorm_mode_32(), 1);
    assert_eq!(kernel.rsrc2().gfx6_gfx120_user_sgpr_count(), 2 + 5);
    assert_eq!(kernel.rsrc2().enable_vgpr_workitem_id(), 2);
    assert_eq!(kernel.rsrc3().gfx90a_accum_offset(), 8 / 4 - 1);
}

#[test]
#[ignore = "needs llvm-22"]
fn every_processor_of_llvm_is_known_and_those_from_gfx9_to_gfx12_0_are_supported() {
    let help = Command::new("llc-22").args(["-mtriple=amdgcn", "-mcpu=help"]).output().unwrap();
    let help = String::from_utf8(help.stderr).unwrap();
    let lines = help.lines().filter(|line| line.contains("Select the gfx"));
    let mut supported = Vec::new();
    for name in lines.filter_map(|line| line.split_whitespace().next()) {
        let target: Target = name.parse().unwrap();
        let generations = [
            ("gfx9", Some(Generation::Gfx9)),
            ("gfx103", Some(Generation::Gfx10_3)),
            ("gfx10", Some(Generation::Gfx10)),
            ("gfx11", Some(Generation::Gfx11)),
            ("gfx125", None),
            ("gfx12", Some(Generation::Gfx12)),
        ];
        let digits = name.replace('-', "");
        let generation =
            generations.iter().find(|row| digits.starts_with(row.0)).and_then(|row| row.1);
        assert_eq!(target.generation(), generation, "{name}");
        supported.extend(generation.map(|_| target));
    }
    supported.sort();
    supported.dedup();
    assert_eq!(supported, Target::SUPPORTED);
}

#[test]
#[ignore = "needs llvm-22-doc"]
fn generic_targets_cover_the_processors_that_llvms_guide_lists() {
    let guide = "/usr/share/doc/llvm-22-doc/html/_sources/AMDGPUUsage.rst.txt";
    let guide = std::fs::read_to_string(guide).unwrap();
    let (_, table) = guide.split_once(".. table:: AMDGPU Generic Processors").unwrap();
    // The rules of `=` give the columns: the target is in the first, its members in the third.
    let mut parts = table.split("\n     ====");
    let rule = format!("     ===={}", parts.nth(1).unwrap().lines().next().unwrap());
    let starts: Vec<_> = rule.match_indices(" =").map(|(at, _)| at).collect();
    let cell = |line: &str, column: usize| {
        let text: String = line.chars().take(starts[column + 1]).skip(starts[column]).collect();
        text.trim_matches([' ', '-', '`']).parse::<Target>().ok()
    };
    let (mut generic, mut listed) = (None, Vec::new());
    for line in parts.next().unwrap().lines() {
        generic = cell(line, 0).or(generic);
        listed.extend(cell(line, 2).map(|member| (member, generic.unwrap())));
    }
    listed.sort();
    let ours = Target::KNOWN.iter().filter_map(|&member| Some((member, member.generic()?)));
    assert_eq!(ours.collect::<Vec<_>>(), listed);
}

#[test]
#[ignore = "needs llvm-22"]
fn vector_registers_allow_as_many_waves_as_llvm_says() {
    // Enough that registers, and not wave slots, are the limit everywhere.
    let last_registers = [96, 100, 120, 128, 144, 168, 192, 200, 255];
    let kernel = |last| {
        format!(
            "define amdgpu_kernel void @k{last}() \"amdgpu-flat-work-group-size\"=\"1,256\" {{\n\
             call void asm sideeffect \"\", \"~{{v{last}}}\"()\nret void\n}}\n"
        )
    };
    let source = last_registers.map(kernel).concat();
    for &target in Target::PROCESSORS {
        let listing = run("llc-22", &["-mtriple=amdgcn-amd-amdhsa"], target, &source).unwrap();
        let listing = String::from_utf8(listing).unwrap();
        let figures = |label| {
            let figures = listing.lines().filter_map(|line| line.strip_prefix(label));
            figures.map(|figure| figure.parse().unwrap()).collect::<Vec<u32>>()
        };
        let (vgprs, blocks) = (target.properties().unwrap().vgprs, figures("; VGPRBlocks: "));
        assert_eq!(blocks.len(), last_registers.len());
        let ours: Vec<_> = blocks.into_iter().map(|count| vgprs.waves_per_simd(count)).collect();
        assert_eq!(ours, figures("; Occupancy: "), "{target}");
    }
}
