//! The MessagePack metadata, as LLVM's AMDGPU usage guide defines it. Unknown keys are skipped.

mod argument;
pub(crate) mod msgpack;
mod notes;
mod slot;

use kfd_abi::elf as amdgpu;
use object::LittleEndian as Le;
use object::elf;

#[cfg(feature = "arbitrary")]
pub(crate) use argument::HIDDEN_KINDS;
pub use argument::{Argument, ArgumentKind, Arguments, HiddenKind};
use msgpack::{Fault, Reader};
use notes::Notes;
pub use slot::{ArgumentError, ArgumentValue, Slot};

use crate::bytes::at_most;
use crate::segments::Segments;
use crate::{Error, Name, limits};

/// When a kernel is meant to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelKind {
    /// When it is launched.
    #[default]
    Normal,
    /// Once after loading, before any other: it runs the constructors.
    Init,
    /// Once before unloading: it runs the destructors.
    Fini,
}

/// What the compiler says about a kernel. A number that it leaves out is 0.
///
/// [`Kernel`](crate::Kernel) has what a launch needs, and prefers the descriptor where both speak.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Metadata<'a> {
    /// The source language, such as `OpenCL C`.
    pub language: Option<Name<'a>>,
    /// When the kernel is meant to run.
    pub kind: KernelKind,
    /// Bytes of arguments, hidden ones included.
    pub kernarg_bytes: u32,
    /// The largest alignment among the arguments.
    pub kernarg_alignment: u32,
    /// Bytes of LDS for a workgroup, without what a launch adds.
    pub lds_bytes: u32,
    /// Bytes of scratch for a work-item, without a dynamic stack.
    pub private_bytes: u32,
    /// Whether the depth of its calls is unknown to the compiler.
    pub uses_dynamic_stack: bool,
    /// Lanes in a wave.
    pub wave_lanes: u32,
    /// Scalar registers used.
    pub sgpr_count: u32,
    /// Vector registers used.
    pub vgpr_count: u32,
    /// Accumulator registers used.
    pub agpr_count: u32,
    /// Stores that spill a scalar register.
    pub sgpr_spill_count: u32,
    /// Stores that spill a vector register.
    pub vgpr_spill_count: u32,
    /// The most work-items that a workgroup may have.
    pub max_block_threads: u32,
    /// The only workgroup size that the code is right for.
    pub required_block: Option<[u32; 3]>,
    /// The most workgroups that a grid may have in each dimension.
    pub max_groups: [Option<u32>; 3],
    /// Whether the code assumes that no workgroup is partial.
    pub uniform_groups: bool,
    /// The name of the descriptor's symbol.
    pub(crate) symbol: Name<'a>,
    /// The position and length of the argument list, which is not yet checked.
    pub(crate) arguments: Option<(Reader<'a>, u32)>,
}

impl<'a> Metadata<'a> {
    fn parse(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let mut this = Self::default();
        for _ in 0..reader.map()? {
            let key = reader.string()?;
            match this.number_called(key) {
                Some(field) => *field = reader.number()?,
                None => this.parse_other(key, reader)?,
            }
        }
        Ok(this)
    }

    fn number_called(&mut self, key: &[u8]) -> Option<&mut u32> {
        // Byte-string patterns would compile to a far larger tree of one-byte tests.
        let fields = [
            (".kernarg_segment_size", &mut self.kernarg_bytes),
            (".kernarg_segment_align", &mut self.kernarg_alignment),
            (".group_segment_fixed_size", &mut self.lds_bytes),
            (".private_segment_fixed_size", &mut self.private_bytes),
            (".wavefront_size", &mut self.wave_lanes),
            (".sgpr_count", &mut self.sgpr_count),
            (".vgpr_count", &mut self.vgpr_count),
            (".agpr_count", &mut self.agpr_count),
            (".sgpr_spill_count", &mut self.sgpr_spill_count),
            (".vgpr_spill_count", &mut self.vgpr_spill_count),
            (".max_flat_workgroup_size", &mut self.max_block_threads),
        ];
        fields.into_iter().find(|(name, _)| name.as_bytes() == key).map(|(_, field)| field)
    }

    fn parse_other(&mut self, key: &[u8], reader: &mut Reader<'a>) -> Result<(), Fault> {
        if key == b".args" {
            let mut elements = *reader;
            let count = elements.array()?;
            self.arguments = Some((elements, count));
            reader.skip()?;
        } else if key == b".symbol" {
            self.symbol = Name::new(reader.string()?);
        } else if key == b".language" {
            self.language = Some(Name::new(reader.string()?));
        } else if key == b".kind" {
            self.kind = match reader.string()? {
                b"init" => KernelKind::Init,
                b"fini" => KernelKind::Fini,
                _ => KernelKind::Normal,
            };
        } else if key == b".uses_dynamic_stack" {
            self.uses_dynamic_stack = reader.flag()?;
        } else if key == b".uniform_work_group_size" {
            self.uniform_groups = reader.flag()?;
        } else if key == b".reqd_workgroup_size" {
            if reader.array()? != 3 {
                return Err(Fault::WrongType);
            }
            let size = [reader.number()?, reader.number()?, reader.number()?];
            self.required_block = (size != [0; 3]).then_some(size);
        } else if let Some(&[axis @ b'x'..=b'z']) = key.strip_prefix(b".max_num_workgroups_") {
            let most = reader.number()?;
            self.max_groups[usize::from(axis - b'x')] = (most != 0).then_some(most);
        } else {
            reader.skip()?;
        }
        Ok(())
    }

    pub(crate) fn unchecked_arguments(&self) -> Result<Option<Arguments<'a>>, Error> {
        let Some((reader, count)) = self.arguments else { return Ok(None) };
        at_most(count.into(), limits::ARGUMENTS, "arguments of one kernel")?;
        Ok(Some(Arguments::new(reader, count)))
    }
}

/// Walks the kernels of every metadata note. Clang writes one note; GCC, and linking several
/// objects, give many.
pub(crate) struct MetadataWalk<'a> {
    segments: Segments<'a>,
    segments_entered: usize,
    notes: Notes<'a>,
    kernels: Reader<'a>,
    kernels_left: u32,
}

impl<'a> MetadataWalk<'a> {
    pub(crate) fn new(segments: Segments<'a>) -> Self {
        Self {
            segments,
            segments_entered: 0,
            notes: Notes::default(),
            kernels: Reader::default(),
            kernels_left: 0,
        }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Metadata<'a>>, Error> {
        while self.kernels_left == 0 {
            let Some(note) = self.next_note()? else { return Ok(None) };
            self.kernels = Reader::new(note);
            self.kernels_left = enter_list(&mut self.kernels, b"amdhsa.kernels")?;
        }
        self.kernels_left -= 1;
        Ok(Some(Metadata::parse(&mut self.kernels)?))
    }

    /// Gives `each` the entries of every `amdhsa.printf`.
    pub(crate) fn printf_entries(mut self, each: &mut dyn FnMut(&'a [u8])) -> Result<(), Error> {
        while let Some(note) = self.next_note()? {
            let mut reader = Reader::new(note);
            for _ in 0..enter_list(&mut reader, b"amdhsa.printf")? {
                each(reader.string()?);
            }
        }
        Ok(())
    }

    fn next_note(&mut self) -> Result<Option<&'a [u8]>, Error> {
        loop {
            if let Some(note) = self.notes.find(b"AMDGPU", amdgpu::NT_AMDGPU_METADATA)? {
                return Ok(Some(note));
            }
            let segment = self.segments.of_kind(elf::PT_NOTE).nth(self.segments_entered);
            let Some((segment, bytes)) = segment else { return Ok(None) };
            self.segments_entered += 1;
            self.notes = Notes::new(bytes, segment.p_align.get(Le))?;
        }
    }
}

/// Moves to the first element of one of a note's lists, and gives their number.
fn enter_list(reader: &mut Reader<'_>, key: &[u8]) -> Result<u32, Fault> {
    for _ in 0..reader.map()? {
        if reader.string()? == key {
            return reader.array();
        }
        reader.skip()?;
    }
    Ok(0)
}
