//! Telling a memory checker what only the runtime knows, as a C allocator tells Valgrind.

use alloc::string::String;

use kfd_abi::GpuAddr;

use crate::GpuId;

/// What a kernel may do through an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ArgumentUse {
    /// It reads the bytes.
    Read,
    /// It reads and writes them.
    Write,
    /// It is a bare pointer, with no length.
    Unknown,
}

/// Something that the runtime has done with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(C, u32)]
pub enum Note {
    /// A block has been handed out.
    Allocated {
        /// Its first byte.
        address: GpuAddr,
        /// How many were asked for.
        bytes: u64,
        /// It shares its driver allocation with others.
        is_pooled: bool,
    },
    /// The block at this address has become a buffer. Nothing is promised of its contents, and
    /// until it is [exposed](Self::Exposed) only launches that are given it may touch it.
    Buffer(GpuAddr),
    /// The address of the block has been given out.
    Exposed(GpuAddr),
    /// The block has been dropped, and the work that used it is over.
    Freed(GpuAddr),
    /// A launch's arguments have been written. Earlier notes on the same place no longer hold.
    Launch {
        /// Where they are.
        arguments: GpuAddr,
        /// The kernel's descriptor.
        kernel: GpuAddr,
    },
    /// What that launch asks for. A recorded one may later ask for more.
    Sizes {
        /// As in [`Self::Launch`].
        arguments: GpuAddr,
        /// LDS for each workgroup.
        lds_bytes: u32,
        /// Scratch for each thread.
        stack_bytes: u32,
    },
    /// Memory that the launch is given. A recorded one may later be given other memory in its place.
    Argument {
        /// As in [`Self::Launch`].
        arguments: GpuAddr,
        /// The parameter's number, or `u32::MAX` for memory that is reached through a stored pointer.
        index: u32,
        /// Where the parameter is among the arguments.
        offset: u32,
        /// The memory's first byte.
        address: GpuAddr,
        /// Its length.
        bytes: u64,
        /// What the kernel may do with it.
        usage: ArgumentUse,
    },
}

/// A checker of the GPU's accesses, which an [`Os`](crate::Os) may have.
///
/// Its methods are called with the runtime's locks held, and must not call the runtime.
pub trait MemoryTool: Send + Sync {
    /// How many unused bytes should follow each pooled block. With 0, the tool gets no notes.
    fn guard_bytes(&self) -> usize;

    /// How many bytes of freed blocks should wait before one is used again.
    fn quarantine_bytes(&self) -> usize;

    /// Takes a note.
    fn note(&self, note: Note);

    /// Lends the ELF file of the code that has been loaded at `base`, for its line tables.
    fn code_loaded(&self, base: GpuAddr, file: &[u8]);

    /// Why a GPU was lost, if the tool knows better than the driver's events can say.
    fn diagnosis(&self, gpu: GpuId) -> Option<String>;
}

/// A [`MemoryTool`] in a preloaded library, which exports this as [`ToolTable::SYMBOL`].
#[derive(Debug)]
#[repr(C)]
#[allow(missing_docs, reason = "each field is the method of the same name")]
pub struct ToolTable {
    pub guard_bytes: extern "C" fn() -> usize,
    pub quarantine_bytes: extern "C" fn() -> usize,
    pub note: extern "C" fn(&Note),
    pub code_loaded: unsafe extern "C" fn(u64, *const u8, usize),
    /// Fills the buffer with as much of the text as fits, and returns that length.
    pub diagnosis: unsafe extern "C" fn(u32, *mut u8, usize) -> usize,
}

impl ToolTable {
    /// The number changes with any change to this table or to [`Note`].
    pub const SYMBOL: &core::ffi::CStr = c"kfd_memory_tool_1";

    /// The table of the tool that this process has loaded.
    #[cfg(all(feature = "use-libc", target_env = "gnu", not(target_feature = "crt-static")))]
    pub(crate) fn find() -> Option<&'static dyn MemoryTool> {
        use core::ffi::{c_char, c_void};
        unsafe extern "C" {
            fn dlsym(library: *mut c_void, name: *const c_char) -> *const ToolTable;
            fn dlerror() -> *mut c_char;
        }
        // SAFETY: null is glibc's `RTLD_DEFAULT`, and whoever exports the name exports this type.
        let table = unsafe { dlsym(core::ptr::null_mut(), Self::SYMBOL.as_ptr()).as_ref() };
        // SAFETY: this only clears an error, which the program would take for its own.
        table.is_none().then(|| unsafe { dlerror() });
        table.map(|table| table as _)
    }
}

impl MemoryTool for ToolTable {
    fn guard_bytes(&self) -> usize {
        (self.guard_bytes)()
    }

    fn quarantine_bytes(&self) -> usize {
        (self.quarantine_bytes)()
    }

    fn note(&self, note: Note) {
        (self.note)(&note);
    }

    fn code_loaded(&self, base: GpuAddr, file: &[u8]) {
        // SAFETY: the bytes are readable for the call.
        unsafe { (self.code_loaded)(base.get(), file.as_ptr(), file.len()) }
    }

    fn diagnosis(&self, gpu: GpuId) -> Option<String> {
        let mut text = alloc::vec![0; 16 << 10];
        // SAFETY: the bytes are writable for the call.
        let len = unsafe { (self.diagnosis)(gpu.0, text.as_mut_ptr(), text.len()) };
        text.truncate(len);
        (len > 0).then(|| String::from_utf8_lossy(&text).into())
    }
}
