//! A code object in a GPU's memory, and what is kept of its symbols.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use kfd_abi::{GpuAddr, KernelDescriptor};
use kfd_elf_loader::{CodeObject, HiddenLayout, KernelKind, Name, Slot, Symbol};
use zerocopy::FromZeros;

use crate::memory::allocation::Allocation;
use crate::memory::region::Region;
use crate::process::link::PAGE;
use crate::{CodeLocation, Device, Error, Memory, Result};

/// The GPU prefetches instructions past the end of the code: 16 lines of 64 bytes from gfx90a to
/// gfx950, and 3 lines from GFX10 (Mesa, `ac_align_shader_binary_for_prefetch`).
const PREFETCH_BYTES: usize = 1024;

/// What a launch needs of a kernel's metadata. The file itself is not kept.
pub(crate) struct KernelEntry {
    pub(crate) name: Box<[u8]>,
    pub(crate) kind: KernelKind,
    pub(crate) descriptor: KernelDescriptor,
    pub(crate) descriptor_offset: u64,
    pub(crate) slots: Option<Box<[Slot]>>,
    pub(crate) hidden: HiddenLayout,
    pub(crate) argument_bytes: u32,
    pub(crate) max_block: u32,
    pub(crate) required_block: Option<[u32; 3]>,
}

impl KernelEntry {
    fn new(kernel: &kfd_elf_loader::Kernel<'_>) -> Self {
        Self {
            name: kernel.name().as_bytes().into(),
            kind: kernel.kind(),
            descriptor: *kernel.descriptor(),
            descriptor_offset: kernel.descriptor_offset(),
            slots: kernel
                .arguments()
                .map(|all| all.explicit().map(|argument| argument.slot).collect()),
            hidden: kernel.hidden_layout(),
            argument_bytes: kernel.kernarg_bytes(),
            max_block: kernel.max_block_threads(),
            required_block: kernel.required_block(),
        }
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        self.slots.as_deref().unwrap_or_default()
    }
}

pub(crate) struct SymbolEntry {
    pub(crate) name: Box<[u8]>,
    pub(crate) offset: u64,
    pub(crate) size: u64,
}

impl From<Symbol<'_>> for SymbolEntry {
    fn from(symbol: Symbol<'_>) -> Self {
        Self { name: symbol.name.as_bytes().into(), offset: symbol.offset, size: symbol.size }
    }
}

/// It owns no GPU memory, so the fault path may hold and drop it under any lock.
pub(crate) struct Symbols {
    pub(crate) base: GpuAddr,
    pub(crate) kernels: Box<[KernelEntry]>,
    pub(crate) globals: Box<[SymbolEntry]>,
    functions: Box<[SymbolEntry]>,
}

pub(crate) struct Image {
    pub(crate) memory: Arc<Allocation>,
    pub(crate) symbols: Arc<Symbols>,
    /// The part of `memory` that holds the image.
    pub(crate) region: Region,
}

impl Image {
    pub(crate) fn load(device: &Device, object: &CodeObject<'_>) -> Result<Self> {
        object.check_relocations()?;
        let kernels =
            object.kernels().map(|kernel| Ok(KernelEntry::new(&kernel?))).collect::<Result<_>>()?;
        let (size, align) = (object.image_bytes(), (object.image_alignment() as usize).max(1));
        // Blocks are aligned to their size, up to a page.
        let slack = if align > PAGE { align } else { 0 };
        let bytes = (size + PREFETCH_BYTES).max(align) + slack;
        let whole = Region::allocate(device, bytes, 1, Memory::vram().executable())?;
        let start = whole.address.get().wrapping_neg() as usize % align;
        let region = whole.slice(start..start + size, 1)?;

        let no_room = |_| Error::out_of_memory(size as u64, "host memory", 0);
        let mut contents = u8::new_vec_zeroed(size).map_err(no_room)?;
        object.load(&mut contents, region.address)?;
        region.write(&contents)?;

        let symbols = Arc::new(Symbols {
            base: region.address,
            kernels,
            globals: object.globals().map(SymbolEntry::from).collect(),
            functions: object.functions().map(SymbolEntry::from).collect(),
        });
        let process = device.process()?;
        process.announce_code();
        process.code.lock(process.os()).add(&symbols);
        Ok(Self { memory: whole.allocation, symbols, region })
    }
}

/// All loaded code, for naming the place of a fault.
#[derive(Default)]
pub(crate) struct CodeMap(Vec<Weak<Symbols>>);

impl CodeMap {
    fn add(&mut self, symbols: &Arc<Symbols>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|symbols| symbols.strong_count() != 0);
        }
        self.0.push(Arc::downgrade(symbols));
    }

    pub(crate) fn locate(&self, pc: GpuAddr) -> CodeLocation {
        locate(self.0.iter().filter_map(Weak::upgrade), pc)
    }
}

pub(crate) fn locate(mut code: impl Iterator<Item = Arc<Symbols>>, pc: GpuAddr) -> CodeLocation {
    let found = code.find_map(|symbols| {
        let offset = pc.checked_offset_from(symbols.base)?;
        let function =
            symbols.functions.iter().find(|it| offset.wrapping_sub(it.offset) < it.size)?;
        Some((Name::new(&function.name).to_string(), offset - function.offset))
    });
    let (function, offset) = found.unzip();
    CodeLocation { pc, function, offset: offset.unwrap_or(0) }
}
