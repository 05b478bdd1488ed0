//! Kernels: a descriptor in the image, joined with its metadata.

use core::fmt;

use kfd_abi::KernelDescriptor;
use object::{LittleEndian as Le, elf};
use zerocopy::FromBytes;

use crate::bytes::{Budget, at_most};
use crate::code_object::kernel_name;
use crate::hidden::HiddenSurvey;
use crate::metadata::MetadataWalk;
use crate::segments::ENTRY_ALIGNMENT;
use crate::symbols::{DESCRIPTOR_SUFFIX, Key};
use crate::{
    ArgumentKind, Arguments, CodeObject, Error, HiddenLayout, KernelKind, Metadata, Name, Slot,
    limits,
};

/// The most work-items that a workgroup can have, on every supported GPU.
const LARGEST_WORKGROUP: u32 = 1024;
/// The least alignment of an argument segment, by the HSA specification.
const KERNARG_ALIGNMENT: u32 = 16;

/// A kernel whose descriptor, entry point and argument list have been checked.
#[derive(Clone, Debug)]
pub struct Kernel<'a> {
    name: Name<'a>,
    descriptor: KernelDescriptor,
    descriptor_offset: u64,
    entry_offset: u64,
    metadata: Option<Metadata<'a>>,
    arguments: Option<Arguments<'a>>,
    kernarg_bytes: u32,
    hidden: HiddenLayout,
}

impl<'a> Kernel<'a> {
    fn new(
        object: &CodeObject<'a>,
        name: Name<'a>,
        descriptor_offset: u64,
        metadata: Option<Metadata<'a>>,
    ) -> Result<Self, Error> {
        let bad = |problem| bad_kernel(name, problem);
        let (descriptor, _) =
            KernelDescriptor::read_from_prefix(object.segments.bytes_at(descriptor_offset))
                .map_err(|_| bad("its descriptor lies outside the image"))?;
        let entry_offset = descriptor_offset
            .checked_add_signed(descriptor.kernel_code_entry_byte_offset)
            .filter(|&entry| object.segments.is_code(entry))
            .ok_or_else(|| bad("its entry point lies outside the code"))?;
        if entry_offset % ENTRY_ALIGNMENT != 0 {
            return Err(bad("its entry point is not a multiple of 256 (.p2align 8)"));
        }

        let stated = metadata.unwrap_or_default();
        if !stated.kernarg_alignment.max(1).is_power_of_two() {
            return Err(bad("the alignment of its arguments is not a power of two"));
        }
        at_most(
            stated.kernarg_alignment.into(),
            limits::KERNARG_BYTES,
            "bytes of argument alignment",
        )?;
        let arguments = stated.unchecked_arguments()?;
        let mut kernarg_bytes = descriptor.kernarg_size.max(stated.kernarg_bytes);
        let mut hidden = HiddenSurvey::new();
        if let Some(mut arguments) = arguments.clone() {
            while let Some(argument) = arguments.try_next()? {
                check_slot(&argument.slot).map_err(bad)?;
                kernarg_bytes =
                    kernarg_bytes.max(argument.slot.offset.saturating_add(argument.slot.size));
                hidden.add(&argument.slot).map_err(bad)?;
            }
        }
        at_most(kernarg_bytes.into(), limits::KERNARG_BYTES, "bytes of kernel arguments")?;
        let hidden = hidden.finish(kernarg_bytes).map_err(bad)?;
        Ok(Self {
            name,
            descriptor,
            descriptor_offset,
            entry_offset,
            metadata,
            arguments,
            kernarg_bytes,
            hidden,
        })
    }

    /// Its name, without `.kd`; mangled if the language mangles.
    pub fn name(&self) -> Name<'a> {
        self.name
    }

    /// The descriptor, from which a dispatch's registers are set.
    pub fn descriptor(&self) -> &KernelDescriptor {
        &self.descriptor
    }

    /// The descriptor's distance from the image's base, in bytes.
    pub fn descriptor_offset(&self) -> u64 {
        self.descriptor_offset
    }

    /// The first instruction's distance from the image's base: a multiple of 256 bytes.
    pub fn entry_offset(&self) -> u64 {
        self.entry_offset
    }

    /// All that the compiler says about it; `None` for assembly without a metadata block.
    pub fn metadata(&self) -> Option<&Metadata<'a>> {
        self.metadata.as_ref()
    }

    /// Its arguments, hidden ones included. `None` means that they are unknown, as in GCC's
    /// objects; a kernel with no arguments gives an empty list.
    pub fn arguments(&self) -> Option<Arguments<'a>> {
        self.arguments.clone()
    }

    /// Bytes of its argument segment; every argument lies within them. Where the arguments are
    /// unknown this may be too little: GCC's kernels say 0, and read more.
    pub fn kernarg_bytes(&self) -> u32 {
        self.kernarg_bytes
    }

    /// What the argument segment's address must be a multiple of: a power of two, 16 or more.
    pub fn kernarg_alignment(&self) -> u32 {
        self.metadata().map_or(0, |metadata| metadata.kernarg_alignment).max(KERNARG_ALIGNMENT)
    }

    /// Where its hidden arguments go.
    pub fn hidden_layout(&self) -> HiddenLayout {
        self.hidden
    }

    /// When it is meant to run.
    pub fn kind(&self) -> KernelKind {
        self.metadata().map_or(KernelKind::Normal, |metadata| metadata.kind)
    }

    /// Lanes in a wave: 32 or 64.
    pub fn wave_lanes(&self) -> u32 {
        self.descriptor.wave_lanes()
    }

    /// Bytes of LDS for a workgroup, without what a launch adds.
    pub fn lds_bytes(&self) -> u32 {
        self.descriptor.group_segment_fixed_size
    }

    /// Bytes of scratch for a work-item, without a dynamic stack.
    pub fn private_bytes(&self) -> u32 {
        self.descriptor.private_segment_fixed_size
    }

    /// Whether a launch must add a stack of its own choosing to [`private_bytes`](Self::private_bytes).
    pub fn uses_dynamic_stack(&self) -> bool {
        self.descriptor.properties().uses_dynamic_stack()
            || self.metadata().is_some_and(|metadata| metadata.uses_dynamic_stack)
    }

    /// The most work-items that a workgroup may have: 1 to 1024.
    pub fn max_block_threads(&self) -> u32 {
        let stated = self.metadata().map_or(0, |metadata| metadata.max_block_threads);
        if stated == 0 { LARGEST_WORKGROUP } else { stated.min(LARGEST_WORKGROUP) }
    }

    /// The only workgroup size that the code is right for, if there is one.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.metadata()?.required_block
    }
}

#[inline(never)]
fn bad_kernel(name: Name<'_>, problem: &'static str) -> Error {
    Error::BadKernel { name: name.into(), problem }
}

fn check_slot(slot: &Slot) -> Result<(), &'static str> {
    let is_right = match slot.kind {
        ArgumentKind::Hidden(kind) => kind.size().is_none_or(|size| size == slot.size),
        ArgumentKind::DynamicSharedPointer => matches!(slot.size, 4 | 8),
        _ => true,
    };
    if is_right { Ok(()) } else { Err("an argument has the wrong size for its kind") }
}

impl<'a> CodeObject<'a> {
    /// Every kernel, in time linear in their number. The first error ends the iteration.
    pub fn kernels(&self) -> Kernels<'a> {
        Kernels {
            object: *self,
            stage: Stage::Described(MetadataWalk::new(self.segments)),
            described: 0,
            cursor: 0,
            searching: Budget::new(limits::SEARCH_STEPS, "search steps for unlisted kernels"),
        }
    }

    /// The kernel called `name`, with or without `.kd`. A miss is cheap; a hit reads the metadata
    /// up to that kernel.
    ///
    /// # Errors
    ///
    /// If the kernel exists, but it or the metadata is damaged.
    pub fn kernel(&self, name: impl AsRef<[u8]>) -> Result<Option<Kernel<'a>>, Error> {
        self.find_kernel(name.as_ref())
    }

    fn find_kernel(&self, name: &[u8]) -> Result<Option<Kernel<'a>>, Error> {
        for stem in [Some(name), name.strip_suffix(DESCRIPTOR_SUFFIX)].into_iter().flatten() {
            if let Some((symbol, offset)) =
                self.descriptor_symbol(Key(stem, DESCRIPTOR_SUFFIX), &mut 0)?
            {
                let name = kernel_name(symbol).unwrap_or(symbol);
                return Kernel::new(self, name, offset, self.metadata_of(symbol)?).map(Some);
            }
        }
        Ok(None)
    }

    /// A kernel that is not exported is searched for from `cursor`, which then moves to it.
    fn descriptor_symbol(
        &self,
        key: Key<'_>,
        cursor: &mut usize,
    ) -> Result<Option<(Name<'a>, u64)>, Error> {
        if let Some(symbol) = self.find_exported(key)? {
            return Ok(Some((self.exported.name(symbol), symbol.st_value.get(Le))));
        }
        Ok(self.unstripped.search(key, *cursor).map(|index| {
            *cursor = index;
            let symbol = &self.unstripped.symbols[index];
            (self.unstripped.name(symbol), symbol.st_value.get(Le))
        }))
    }

    fn metadata_of(&self, symbol: Name<'_>) -> Result<Option<Metadata<'a>>, Error> {
        let mut walk = MetadataWalk::new(self.segments);
        while let Some(metadata) = walk.next()? {
            if metadata.symbol == symbol {
                return Ok(Some(metadata));
            }
        }
        Ok(None)
    }
}

/// The iterator of [`CodeObject::kernels`].
pub struct Kernels<'a> {
    object: CodeObject<'a>,
    stage: Stage<'a>,
    /// Kernels that the metadata has named so far.
    described: usize,
    cursor: usize,
    searching: Budget,
}

enum Stage<'a> {
    Described(MetadataWalk<'a>),
    /// Descriptors that the metadata leaves out, from this symbol on.
    Undescribed(usize),
    Done,
}

impl<'a> Kernels<'a> {
    fn try_next(&mut self) -> Result<Option<Kernel<'a>>, Error> {
        loop {
            match &mut self.stage {
                Stage::Described(walk) => match walk.next()? {
                    Some(metadata) => return self.described_kernel(metadata).map(Some),
                    None if self.object.kernel_names().count() > self.described => {
                        self.stage = Stage::Undescribed(0);
                    }
                    None => return Ok(None),
                },
                Stage::Undescribed(index) if *index < self.object.symbol_count() => {
                    let symbol = self.object.symbol(*index, elf::STT_OBJECT);
                    *index += 1;
                    if let Some(symbol) = symbol
                        && let Some(name) = kernel_name(symbol.name)
                        && !self.is_described(symbol.name)?
                    {
                        return Kernel::new(&self.object, name, symbol.offset, None).map(Some);
                    }
                }
                _ => return Ok(None),
            }
        }
    }

    fn described_kernel(&mut self, metadata: Metadata<'a>) -> Result<Kernel<'a>, Error> {
        let name = kernel_name(metadata.symbol).unwrap_or(metadata.symbol);
        let before = self.cursor;
        let found = self
            .object
            .descriptor_symbol(Key(metadata.symbol.as_bytes(), b""), &mut self.cursor)?;
        let (_, offset) = found.ok_or_else(|| bad_kernel(name, "its descriptor has no symbol"))?;
        let wrapped = if self.cursor < before { self.object.unstripped.symbols.len() } else { 0 };
        let steps_to_compare = 1 + metadata.symbol.as_bytes().len() as u64 / 64;
        self.searching.spend((self.cursor + wrapped - before) as u64 * steps_to_compare)?;
        self.described += 1;
        if self.described > self.object.symbol_count() {
            return Err(Error::Malformed("the metadata lists more kernels than there are symbols"));
        }
        Kernel::new(&self.object, name, offset, Some(metadata))
    }

    fn is_described(&mut self, symbol: Name<'_>) -> Result<bool, Error> {
        if self.described == 0 {
            return Ok(false);
        }
        let notes = self.object.segments.of_kind(elf::PT_NOTE);
        self.searching.spend(notes.map(|(_, bytes)| bytes.len() as u64).sum())?;
        Ok(self.object.metadata_of(symbol)?.is_some())
    }
}

impl<'a> Iterator for Kernels<'a> {
    type Item = Result<Kernel<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.try_next().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.stage = Stage::Done;
        }
        next
    }
}

impl fmt::Debug for Kernels<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernels").field("object", &self.object).finish_non_exhaustive()
    }
}
