//! Why a file cannot be used.

use core::fmt;

use kfd_abi::{GpuAddr, UnknownTarget, elf};

use crate::{DeviceIsa, ShortName, TargetId, TargetSet};

/// Why a file cannot be read, or holds nothing that the device can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    #[error("the file is empty; check that the compiler wrote it")]
    Empty,
    #[error(
        "the file is cut off: {what} would end at byte {needed}, but there are only {available}; \
         copy or build it again"
    )]
    Truncated { what: &'static str, needed: u64, available: u64 },
    #[error("the file is damaged: {0}; copy or build it again")]
    Malformed(&'static str),
    #[error("the file claims {claimed} {what}, and the limit is {limit}")]
    TooLarge { what: &'static str, claimed: u64, limit: u64 },
    #[error(
        "not a code object, offload bundle or host library: it starts with \"{start}\"; compile \
         source with clang --target=amdgcn-amd-amdhsa -mcpu=GPU"
    )]
    UnknownFormat { start: ShortName },
    #[error(
        "this is LLVM bitcode, not machine code; finish the link, or build without -flto, \
         -emit-llvm and -fgpu-rdc"
    )]
    Bitcode,
    #[error("this is SPIR-V, not machine code; build for the GPU itself, with --offload-arch=GPU")]
    SpirV,
    #[error(
        "this is a host binary (ELF machine {machine}, {}), not AMD GPU code; build with \
         --target=amdgcn-amd-amdhsa -mcpu=GPU, or --offload-arch=GPU for HIP",
        machine_name(*.machine)
    )]
    HostBinary { machine: u16 },
    #[error("the container holds no GPU code; build with --offload-arch=GPU")]
    EmptyContainer,
    #[error(
        "the code object was built for {} (OS ABI {os_abi}), not amdhsa; rebuild with \
         --target=amdgcn-amd-amdhsa",
        triple_name(*.os_abi)
    )]
    WrongTriple { os_abi: u8 },
    #[error(
        "code object version {version} is too old: 4 to 6 are supported; rebuild with \
         -mcode-object-version=5 or a newer compiler"
    )]
    VersionTooOld { version: u16 },
    #[error(
        "code object version {version} is too new: 4 to 6 are supported; rebuild with \
         -mcode-object-version=6"
    )]
    VersionTooNew { version: u16 },
    #[error("the code object was never linked; build it without -c, or run ld.lld -shared on it")]
    NotLinked,
    #[error("the code object names no GPU; rebuild with -mcpu=GPU, such as -mcpu=gfx1100")]
    NoProcessor,
    #[error("the code object is for an unknown GPU: {0}; rebuild with -mcpu set to this one")]
    UnknownProcessor(UnknownTarget),
    #[error(
        "the file holds code for {held}, but the GPU is {device}; rebuild with -mcpu={0} \
         (--offload-arch={0} for HIP){hint}",
        device.target(),
        hint = SiblingHint(held, device)
    )]
    WrongGpu { held: TargetSet, device: DeviceIsa },
    #[error(
        "the code object is for {object}, but the GPU runs as {device}; rebuild with -mcpu={}, \
         which suits every xnack and sramecc mode",
        device.target()
    )]
    WrongMode { object: TargetId, device: DeviceIsa },
    #[error(
        "the code object has no kernel; mark one with __attribute__((amdgpu_kernel)), __global__ \
         or __kernel, or link a main() with its C library's start files"
    )]
    NoKernel,
    #[error("symbol `{name}` is used but not defined; link the file or library that defines it")]
    UndefinedSymbol { name: ShortName },
    #[error(
        "relocation {} (type {kind}) at {offset:#x} cannot be applied at load time; compile \
         with -fPIC and link with ld.lld -shared",
        elf::relocation_name(*.kind).unwrap_or("of an unknown kind")
    )]
    UnsupportedRelocation { kind: u32, offset: u64 },
    #[error(
        "the relocations are in a {table} table, and only RELA is supported; link without \
         -z rel, -z pack-relative-relocs and --pack-dyn-relocs"
    )]
    UnsupportedRelocationTable { table: &'static str },
    #[error(
        "address {value:#x} does not fit the R_AMDGPU_ABS32 relocation at {offset:#x}; use a \
         64-bit pointer, or load below 4 GiB"
    )]
    RelocationOverflow { offset: u64, value: u64 },
    #[error("kernel `{name}` is damaged: {problem}; build it again")]
    BadKernel { name: ShortName, problem: &'static str },
    #[error(
        "the bundle is compressed; enable the `compression` feature, or rebuild without --offload-compress"
    )]
    CompressionDisabled,
    #[error(
        "{what} {number} is not supported; rebuild as a plain offload bundle or a bare code object"
    )]
    UnsupportedContainer { what: &'static str, number: u32 },
    #[error("out of memory while unpacking {size} bytes of a compressed bundle")]
    OutOfMemory { size: u64 },
    #[error("the image needs {needed} bytes, but the buffer has {available}")]
    BufferTooSmall { needed: usize, available: usize },
    #[error(
        "the image cannot go at {:#x}: its base must be a multiple of {alignment:#x}, with room \
         above it",
        base.get()
    )]
    BadBase { base: GpuAddr, alignment: u64 },
}

fn machine_name(machine: u16) -> &'static str {
    use object::elf::{EM_386, EM_AARCH64, EM_PPC64, EM_RISCV, EM_X86_64, Machine};
    match Machine(machine) {
        EM_X86_64 => "x86-64",
        EM_386 => "x86",
        EM_AARCH64 => "AArch64",
        EM_PPC64 => "PowerPC",
        EM_RISCV => "RISC-V",
        _ => "another processor",
    }
}

fn triple_name(os_abi: u8) -> &'static str {
    match os_abi {
        elf::ELFOSABI_AMDGPU_PAL => "amdpal",
        elf::ELFOSABI_AMDGPU_MESA3D => "mesa3d",
        _ => "an unknown OS",
    }
}

struct SiblingHint<'a>(&'a TargetSet, &'a DeviceIsa);

impl fmt::Display for SiblingHint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(held, device) = self;
        match device.target().siblings().find(|&sibling| held.contains(sibling)) {
            Some(sibling) => write!(f, ", or accept the code for its sibling {sibling}"),
            None => Ok(()),
        }
    }
}
