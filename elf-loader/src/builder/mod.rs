//! Makes valid code objects, for tests and fuzzers.

mod elf;
mod random;

use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use kfd_abi::{KernelDescriptor, Target};
use rmpv::Value;

use crate::{ArgumentKind, CodeObject, Error};

/// Describes a code object of version 6, as a linker would lay it out.
///
/// ```
/// use kfd_abi::{KernelDescriptor, Target};
/// use kfd_elf_loader::{ArgumentKind, CodeObject, ObjectBuilder};
///
/// let (s_endpgm, pointer) = (0xbfb0_0000_u32, (ArgumentKind::GlobalBuffer, 8));
/// let file = ObjectBuilder::new(Target::GFX1100)
///     .kernel("idle", KernelDescriptor::default(), &s_endpgm.to_le_bytes(), &[pointer])
///     .global("table", &[1, 2, 3])
///     .pointer("cursor", "table")
///     .build()?;
/// assert_eq!(CodeObject::parse(&file)?.kernel("idle")?.unwrap().kernarg_bytes(), 8);
/// # Ok::<(), kfd_elf_loader::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ObjectBuilder {
    target: Target,
    kernels: Vec<KernelPlan>,
    globals: Vec<Global>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct KernelPlan {
    name: String,
    symbol: String,
    descriptor: KernelDescriptor,
    code: Vec<u8>,
    /// The kind, offset and size of each.
    arguments: Vec<(ArgumentKind, u32, u32)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Global {
    name: String,
    bytes: Vec<u8>,
    /// The symbol whose address the loader puts in it.
    points_to: Option<String>,
}

impl ObjectBuilder {
    /// An object for `target`, in any XNACK and SRAM ECC mode.
    pub const fn new(target: Target) -> Self {
        Self { target, kernels: Vec::new(), globals: Vec::new() }
    }

    /// Adds a kernel. Its `arguments`, each a kind and a size, follow one another at their natural
    /// alignment. The descriptor gets its entry point, and a `kernarg_size` that holds them all.
    pub fn kernel(
        mut self,
        name: &str,
        mut descriptor: KernelDescriptor,
        code: &[u8],
        arguments: &[(ArgumentKind, u32)],
    ) -> Self {
        let mut end = 0_u32;
        let place = |&(kind, size): &(ArgumentKind, u32)| {
            let alignment = 1 << size.trailing_zeros().min(4);
            let offset = end.checked_next_multiple_of(alignment).unwrap_or(u32::MAX);
            end = offset.saturating_add(size);
            (kind, offset, size)
        };
        let arguments = arguments.iter().map(place).collect();
        descriptor.kernarg_size = descriptor.kernarg_size.max(end);
        let (name, symbol, code) = (name.into(), format!("{name}.kd"), code.into());
        self.kernels.push(KernelPlan { name, symbol, descriptor, code, arguments });
        self
    }

    /// Adds a variable that starts with these bytes.
    pub fn global(mut self, name: &str, bytes: &[u8]) -> Self {
        self.globals.push(Global { name: name.into(), bytes: bytes.into(), points_to: None });
        self
    }

    /// Adds a variable that a relocation fills with the address of `symbol`.
    pub fn pointer(mut self, name: &str, symbol: &str) -> Self {
        let points_to = Some(symbol.into());
        self.globals.push(Global { name: name.into(), bytes: vec![0; 8], points_to });
        self
    }

    /// The ELF file.
    ///
    /// # Errors
    ///
    /// If a name is empty, holds a zero byte or is used twice, a pointer leads nowhere, or the
    /// loader would refuse the result, as it does a hidden argument of the wrong size.
    pub fn build(&self) -> Result<Vec<u8>, Error> {
        let file = elf::write(self, &self.metadata())?;
        CodeObject::parse(&file)?.kernels().try_for_each(|kernel| kernel.map(drop))?;
        Ok(file)
    }

    fn metadata(&self) -> Vec<u8> {
        let root = map([
            ("amdhsa.kernels", self.kernels.iter().map(KernelPlan::metadata).collect()),
            ("amdhsa.target", format!("amdgcn-amd-amdhsa--{}", self.target).into()),
            ("amdhsa.version", [1, 2].into_iter().collect()),
        ]);
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &root).expect("a vector takes any write");
        bytes
    }
}

impl KernelPlan {
    /// The keys that LLVM's AMDGPU user guide requires.
    fn metadata(&self) -> Value {
        let argument = |&(kind, offset, size): &(ArgumentKind, u32, u32)| {
            let kind = format!("{kind}").into();
            map([(".offset", offset.into()), (".size", size.into()), (".value_kind", kind)])
        };
        let descriptor = &self.descriptor;
        map([
            (".args", self.arguments.iter().map(argument).collect()),
            (".group_segment_fixed_size", descriptor.group_segment_fixed_size.into()),
            (".kernarg_segment_align", 16.into()),
            (".kernarg_segment_size", descriptor.kernarg_size.into()),
            (".max_flat_workgroup_size", 1024.into()),
            (".name", self.name.as_str().into()),
            (".private_segment_fixed_size", descriptor.private_segment_fixed_size.into()),
            (".sgpr_count", 0.into()),
            (".symbol", self.symbol.as_str().into()),
            (".uses_dynamic_stack", descriptor.properties().uses_dynamic_stack().into()),
            (".vgpr_count", 0.into()),
            (".wavefront_size", descriptor.wave_lanes().into()),
        ])
    }
}

fn map<const N: usize>(pairs: [(&str, Value); N]) -> Value {
    Value::Map(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())
}
