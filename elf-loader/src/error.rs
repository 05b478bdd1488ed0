//! Why a file cannot be used.

use core::fmt;

use kfd_abi::{GpuAddr, UnknownTarget, elf};

use crate::{DeviceIsa, ShortName, TargetId, TargetSet};

/// Why a file cannot be read, or holds nothing that the device can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file has no bytes.
    #[error("the file is empty; check that the compiler wrote it")]
    Empty,
    /// The file ends early.
    #[error(
        "the file is cut off: {what} would end at byte {needed}, but there are only {available}; \
         copy or build it again"
    )]
    #[non_exhaustive]
    Truncated {
        /// The part that is cut off.
        what: &'static str,
        /// Where that part ends.
        needed: u64,
        /// The file's length.
        available: u64,
    },
    /// The file contradicts itself or its format.
    #[error("the file is damaged: {0}; copy or build it again")]
    Malformed(&'static str),
    /// A count or size is past one of the [`limits`](crate::limits).
    #[error("the file claims {claimed} {what}, and the limit is {limit}")]
    TooLarge {
        /// What is counted.
        what: &'static str,
        /// What the file says.
        claimed: u64,
        /// The most that is accepted.
        limit: u64,
    },
    /// The file has none of the formats that hold GPU code.
    #[error(
        "not a code object, offload bundle or host library: it starts with \"{start}\"; compile \
         source with clang --target=amdgcn-amd-amdhsa -mcpu=GPU"
    )]
    #[non_exhaustive]
    UnknownFormat {
        /// Its first bytes.
        start: ShortName,
    },
    /// The file is LLVM bitcode.
    #[error(
        "this is LLVM bitcode, not machine code; finish the link, or build without -flto, \
         -emit-llvm and -fgpu-rdc"
    )]
    Bitcode,
    /// The file is SPIR-V.
    #[error("this is SPIR-V, not machine code; build for the GPU itself, with --offload-arch=GPU")]
    SpirV,
    /// The file is an ELF file for a CPU, with no GPU code inside.
    #[error(
        "this is a host binary (ELF machine {machine}, {}), not AMD GPU code; build with \
         --target=amdgcn-amd-amdhsa -mcpu=GPU, or --offload-arch=GPU for HIP",
        machine_name(*.machine)
    )]
    #[non_exhaustive]
    HostBinary {
        /// The header's `e_machine`.
        machine: u16,
    },
    /// A library's GPU code is in one of ROCm's `.kpack` archives.
    #[error(
        "this library's GPU code is kept in another file; load `{archive}` instead, which is \
         relative to the library, and in which @GFXARCH@ stands for the GPU"
    )]
    #[non_exhaustive]
    CodeInArchive {
        /// The first that the library names.
        archive: ShortName,
    },
    /// A host binary has a section for GPU code, with no contents.
    #[error(
        "this host binary's GPU code has been stripped, as in a file of debugging information; \
         load the library itself"
    )]
    CodeStripped,
    /// A bundle or offload binary has no AMD GPU entry.
    #[error("the container holds no GPU code; build with --offload-arch=GPU")]
    EmptyContainer,
    /// The code expects a graphics driver's calling convention.
    #[error(
        "the code object was built for {} (OS ABI {os_abi}), not amdhsa; rebuild with \
         --target=amdgcn-amd-amdhsa",
        triple_name(*.os_abi)
    )]
    #[non_exhaustive]
    WrongTriple {
        /// The header's `EI_OSABI`.
        os_abi: u8,
    },
    /// The code object version is below 4.
    #[error(
        "code object version {version} is too old: 4 to 6 are supported; rebuild with \
         -mcode-object-version=5 or a newer compiler"
    )]
    #[non_exhaustive]
    VersionTooOld {
        /// The file's version.
        version: u16,
    },
    /// The code object version is above 6.
    #[error(
        "code object version {version} is too new: 4 to 6 are supported; rebuild with \
         -mcode-object-version=6"
    )]
    #[non_exhaustive]
    VersionTooNew {
        /// The file's version.
        version: u16,
    },
    /// The file is a relocatable object.
    #[error("the code object was never linked; build it without -c, or run ld.lld -shared on it")]
    NotLinked,
    /// The header names no GPU.
    #[error("the code object names no GPU; rebuild with -mcpu=GPU, such as -mcpu=gfx1100")]
    NoProcessor,
    /// The header names a GPU that this version does not know.
    #[error("the code object is for an unknown GPU: {0}; rebuild with -mcpu set to this one")]
    UnknownProcessor(UnknownTarget),
    /// All of the code is for other GPUs.
    #[error(
        "the file holds code for {held}, but the GPU is {device}; rebuild with -mcpu={0} \
         (--offload-arch={0} for HIP){hint}",
        device.target(),
        hint = SiblingHint(held, device)
    )]
    #[non_exhaustive]
    WrongGpu {
        /// The targets in the file.
        held: TargetSet,
        /// The GPU.
        device: DeviceIsa,
    },
    /// The code is for this GPU in another XNACK or SRAM ECC mode.
    #[error(
        "the code object is for {object}, but the GPU runs as {device}; rebuild with -mcpu={}, \
         which suits every xnack and sramecc mode",
        device.target()
    )]
    #[non_exhaustive]
    WrongMode {
        /// What the code was built for.
        object: TargetId,
        /// The GPU.
        device: DeviceIsa,
    },
    /// There is nothing to launch.
    #[error(
        "the code object has no kernel; mark one with __attribute__((amdgpu_kernel)), __global__ \
         or __kernel, or link a main() with its C library's start files"
    )]
    NoKernel,
    /// A relocation refers to a symbol that is neither defined nor weak.
    #[error("symbol `{name}` is used but not defined; link the file or library that defines it")]
    #[non_exhaustive]
    UndefinedSymbol {
        /// The symbol.
        name: ShortName,
    },
    /// A relocation is of a kind that only a linker applies.
    #[error(
        "relocation {} (type {kind}) at {offset:#x} cannot be applied at load time; compile \
         with -fPIC and link with ld.lld -shared",
        elf::relocation_name(*.kind).unwrap_or("of an unknown kind")
    )]
    #[non_exhaustive]
    UnsupportedRelocation {
        /// Its `R_AMDGPU_*` number.
        kind: u32,
        /// Its place in the image.
        offset: u64,
    },
    /// The relocations are not in RELA form.
    #[error(
        "the relocations are in a {table} table, and only RELA is supported; link without \
         -z rel, -z pack-relative-relocs and --pack-dyn-relocs"
    )]
    #[non_exhaustive]
    UnsupportedRelocationTable {
        /// The form that they are in.
        table: &'static str,
    },
    /// An address does not fit a 32-bit relocation.
    #[error(
        "address {value:#x} does not fit the R_AMDGPU_ABS32 relocation at {offset:#x}; use a \
         64-bit pointer, or load below 4 GiB"
    )]
    #[non_exhaustive]
    RelocationOverflow {
        /// Its place in the image.
        offset: u64,
        /// The address.
        value: u64,
    },
    /// A kernel's descriptor or metadata is damaged.
    #[error("kernel `{name}` is damaged: {problem}; build it again")]
    #[non_exhaustive]
    BadKernel {
        /// The kernel.
        name: ShortName,
        /// What is wrong.
        problem: &'static str,
    },
    /// The bundle or archive needs the `compression` feature.
    #[error(
        "the code is compressed or in a kpack archive; enable the `compression` feature, or rebuild without --offload-compress"
    )]
    CompressionDisabled,
    /// A container has an unknown version or method.
    #[error(
        "{what} {number} is not supported; rebuild as a plain offload bundle or a bare code object"
    )]
    #[non_exhaustive]
    UnsupportedContainer {
        /// The field.
        what: &'static str,
        /// Its value.
        number: u32,
    },
    /// The host has no room for the unpacked bundle.
    #[error("out of memory while unpacking {size} bytes of a compressed bundle")]
    #[non_exhaustive]
    OutOfMemory {
        /// The unpacked size, in bytes.
        size: u64,
    },
    /// The image does not fit the buffer.
    #[error("the image needs {needed} bytes, but the buffer has {available}")]
    BufferTooSmall {
        /// Bytes needed.
        needed: usize,
        /// Bytes in the buffer.
        available: usize,
    },
    /// The image cannot go at this address.
    #[error(
        "the image cannot go at {:#x}: its base must be a multiple of {alignment:#x}, with room \
         above it",
        base.get()
    )]
    #[non_exhaustive]
    BadBase {
        /// The address asked for.
        base: GpuAddr,
        /// What it must be a multiple of.
        alignment: u64,
    },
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
