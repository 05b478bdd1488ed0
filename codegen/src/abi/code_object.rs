//! What compiled code is made of and expects: ELF constants, the kernel descriptor, and the HSA
//! structures that kernels read.

use std::fmt::Write;

use anyhow::{Context as _, Result, ensure};
use regex::Regex;

use super::bindings::Bindings;
use super::headers::Headers;
use super::output;
use crate::context::Context;
use crate::source::{HSA, LLVM};

/// The descriptor's packed words: LLVM's prefix for their fields, our type, and its bits.
const WORDS: &[(&str, &str, u64)] = &[
    ("COMPUTE_PGM_RSRC1_", "Rsrc1", 32),
    ("COMPUTE_PGM_RSRC2_", "Rsrc2", 32),
    ("COMPUTE_PGM_RSRC3_", "Rsrc3", 32),
    ("KERNEL_CODE_PROPERTY_", "CodeProperties", 16),
    ("KERNARG_PRELOAD_SPEC_", "KernargPreload", 16),
];

pub(super) fn generate(cx: &mut Context) -> Result<()> {
    let headers = Headers::new()?;
    elf(cx, &headers)?;
    descriptor(cx, &headers)?;
    hsa(cx, &headers)
}

fn elf(cx: &mut Context, headers: &Headers) -> Result<()> {
    let elf = cx.read(&LLVM, "llvm/BinaryFormat/ELF.h")?;
    let relocations = cx.read(&LLVM, "llvm/BinaryFormat/ELFRelocs/AMDGPU.def")?;
    // The whole header would need half of LLVM's others, so take just AMDGPU's enumerators.
    let enumerator = Regex::new(r"(?m)^\s*(\w*AMDGPU\w*\s*=\s*\w+)")?;
    let enumerators: String =
        enumerator.captures_iter(&elf.text).map(|found| format!("{},\n", &found[1])).collect();
    let code = format!(
        "#define ELF_RELOC(name, value) name = value,\nenum {{\n{enumerators}{}\n}};",
        relocations.text
    );
    let bindings = headers.parse("elf.h", &code, &["EM_AMDGPU", "R_AMDGPU_.*"])?;
    let type_of = |name: &str| match name.split('_').next() {
        Some("EM" | "SHN") => "u16",
        Some("ELFOSABI" | "ELFABIVERSION" | "STT") => "u8",
        _ => "u32",
    };
    let mut code = bindings.to_module("AMDGPU's ELF constants, under LLVM's names.", type_of)?;
    let names = bindings.names().filter(|name| name.starts_with("R_AMDGPU_"));
    let arms: String = names.map(|name| format!("{name} => Some({name:?}),\n")).collect();
    write!(
        code,
        "\n/// The name of a relocation type.
        pub const fn relocation_name(kind: u32) -> Option<&'static str> {{
            match kind {{ {arms} _ => None }}
        }}"
    )?;
    cx.emit_rust(&output("elf"), [&elf, &relocations], &code)
}

fn descriptor(cx: &mut Context, headers: &Headers) -> Result<()> {
    let header = cx.read(&LLVM, "llvm/Support/AMDHSAKernelDescriptor.h")?;
    let wanted = [
        "llvm::amdhsa::kernel_descriptor_t",
        "llvm::amdhsa::(COMPUTE_PGM_RSRC|KERNEL_CODE_PROPERTY|KERNARG_PRELOAD_SPEC).*_SHIFT",
        "llvm::amdhsa::(FLOAT_|SYSTEM_VGPR_).*",
    ];
    let code = format!("{}\nusing namespace llvm::amdhsa;", header.text);
    let mut bindings = headers.parse("descriptor.hpp", &code, &wanted)?;
    bindings.rename("kernel_descriptor_t", "KernelDescriptor");
    let words = WORDS.iter().map(|&(prefix, name, bits)| word(&bindings, prefix, name, bits));
    let words = words.collect::<Result<String>>()?;
    bindings.constants.retain(|(name, _)| !WORDS.iter().any(|word| name.starts_with(word.0)));
    let doc = "The 64 bytes that describe a kernel to the GPU, under LLVM's names.";
    let code = bindings.to_module(doc, |_| "u32")? + &words;
    cx.emit_rust(&output("descriptor"), [&header], &code)
}

/// One packed word. Its fields overlap between generations, which `bitfield-struct` cannot say.
fn word(bindings: &Bindings, prefix: &str, name: &str, bits: u64) -> Result<String> {
    let mut fields = String::new();
    for (constant, shift) in &bindings.constants {
        let field = constant.strip_prefix(prefix).and_then(|rest| rest.strip_suffix("_SHIFT"));
        let Some(field) = field.filter(|field| !field.contains("RESERVED")) else { continue };
        let width_name = format!("{prefix}{field}_WIDTH");
        let width = bindings.constants.iter().find(|(name, _)| *name == width_name);
        let width = width.with_context(|| format!("there is no {width_name}"))?.1;
        ensure!(shift + width <= bits, "{prefix}{field} does not fit in {bits} bits");
        let field = field.to_lowercase();
        let getter = if field == "priv" { "priv_" } else { &field };
        let kind = if width == 1 { "flag" } else { "number" };
        writeln!(fields, "    {kind} {getter} with_{field} {}:{shift},", shift + width - 1)?;
    }
    ensure!(!fields.is_empty(), "there is no field of {prefix}*");
    Ok(format!(
        "\npacked_word! {{\n    /// LLVM's `{prefix}*` fields.\n    {name}(u{bits}):\n{fields}}}\n"
    ))
}

fn hsa(cx: &mut Context, headers: &Headers) -> Result<()> {
    let mut inputs = Vec::new();
    for name in [
        "hsa.h",
        "hsa_ext_amd.h",
        "hsa_ext_image.h",
        "amd_hsa_common.h",
        "amd_hsa_queue.h",
        "amd_hsa_signal.h",
    ] {
        let input = cx.read(&HSA, name)?;
        headers.add(name, &input)?;
        inputs.push(input);
    }
    let wanted = [
        "hsa_kernel_dispatch_packet_s",
        "hsa_barrier_(and|or)_packet_s",
        "hsa_amd_barrier_value_packet_s",
        "amd_queue_s",
        "amd_signal_s",
        "amd_queue_(properties|capabilities)_t",
        "amd_signal_kind_t",
        "hsa_amd_packet_type_t",
        "hsa_signal_condition_t",
        "hsa_queue_(type|feature)_t",
        "hsa_packet_(type|header|header_width)_t",
        "hsa_fence_scope_t",
        "hsa_kernel_dispatch_packet_setup(_width)?_t",
    ];
    let code = "#include <amd_hsa_signal.h>\n#include <hsa_ext_amd.h>";
    let mut bindings = headers.parse("queue.h", code, &wanted)?;
    let tags = bindings.records.iter().filter_map(|record| record.name.strip_suffix("_s"));
    for stem in tags.map(str::to_owned).collect::<Vec<_>>() {
        bindings.rename(&format!("{stem}_s"), &format!("{stem}_t"));
    }
    // Each field's mask says all, and a doorbell's negative kind is for the host alone.
    bindings.constants.retain(|(name, _)| {
        !(name.starts_with("AMD_")
            && ["_SHIFT", "_WIDTH", "_DOORBELL", "_RESERVED1"]
                .iter()
                .any(|end| name.ends_with(end)))
    });
    let doc = "AQL packets, queues and signals, under HSA's names.";
    cx.emit_rust(&output("hsa"), &inputs, &bindings.to_module(doc, |_| "u32")?)
}
