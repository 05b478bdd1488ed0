//! A code object in a GPU's memory, and what is kept of its symbols.

use alloc::boxed::Box;
use alloc::sync::Arc;

use kfd_abi::KernelDescriptor;
use kfd_elf_loader::{CodeObject, HiddenKind, HiddenLayout, KernelKind, Slot};
use kfd_hostcall::rocm::Formats;
use zerocopy::FromZeros;

use crate::code_map::{Functions, SymbolEntry};
use crate::driver::connection::PAGE;
use crate::driver::memory_kind::Memory;
use crate::error::{Error, Result, error};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;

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

    fn declares(&self, kind: HiddenKind) -> bool {
        self.hidden.offset_of(kind).is_some()
    }

    pub(crate) fn may_call_host(&self) -> bool {
        self.declares(HiddenKind::HostcallBuffer) || self.declares(HiddenKind::HeapV1)
    }

    pub(crate) fn has_printf_buffer(&self) -> bool {
        self.declares(HiddenKind::PrintfBuffer)
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        self.slots.as_deref().unwrap_or_default()
    }
}

pub(crate) struct Image {
    pub(crate) region: Region,
    pub(crate) kernels: Box<[KernelEntry]>,
    pub(crate) globals: Box<[SymbolEntry]>,
    pub(crate) functions: Arc<Functions>,
    /// Empty unless a kernel has a printf buffer.
    pub(crate) formats: Arc<Formats>,
}

impl Image {
    /// `upload` copies bytes into a region.
    pub(crate) fn load(
        gpu: &GpuAllocator,
        object: &CodeObject<'_>,
        upload: &dyn Fn(&Region, &[u8]) -> Result<()>,
    ) -> Result<Self> {
        gpu.connection().check()?;
        object.check_relocations()?;
        let kernels: Box<[_]> =
            object.kernels().map(|kernel| Ok(KernelEntry::new(&kernel?))).collect::<Result<_>>()?;
        let (mut formats, mut parsed) = (Formats::default(), Ok(()));
        if crate::service::ARE_BUILT && kernels.iter().any(KernelEntry::has_printf_buffer) {
            object.printf_entries(|entry| parsed = parsed.clone().and(formats.add(entry)))?;
        }
        parsed.map_err(|cause| error!(Load, "{cause}"))?;
        let globals: Box<[_]> = object.globals().map(SymbolEntry::from).collect();
        let (size, align) = (object.image_bytes(), (object.image_alignment() as usize).max(1));
        // A block of whole pages starts on one.
        let bytes = (size + PREFETCH_BYTES).next_multiple_of(PAGE) + align.saturating_sub(PAGE);
        let block = gpu.block(bytes, Memory::vram().executable())?;
        let start = block.address().get().wrapping_neg() as usize % align;
        let region = Region::new(gpu, block, start..start + size, !globals.is_empty());

        let no_room = |_| Error::out_of_memory(size as u64, "host memory", 0);
        let mut contents = u8::new_vec_zeroed(size).map_err(no_room)?;
        object.load(&mut contents, region.address)?;
        upload(&region, &contents)?;
        if let Some(tool) = gpu.os().memory_tool() {
            tool.code_loaded(region.address, object.as_bytes());
        }

        let symbols = object.functions().map(SymbolEntry::from).collect();
        let functions = Arc::new(Functions { base: region.address, symbols });
        gpu.all.timelines.refresh_all(gpu.os());
        gpu.waiter().faults.code.lock(gpu.os()).add(&functions);
        Ok(Self { region, kernels, globals, functions, formats: Arc::new(formats) })
    }

    /// What each launch uses. It follows the writes to variables, if there are any.
    pub(crate) fn launched(&self) -> Region {
        Region { ordered: !self.globals.is_empty(), ..self.region.without_contents() }
    }

    pub(crate) fn global(&self, symbol: &SymbolEntry) -> Result<Region> {
        let (start, size) = (symbol.offset as usize, symbol.size as usize);
        Ok(Region { is_global: true, ..self.region.slice(start..start.saturating_add(size), 1)? })
    }
}
