//! The names of loaded code, for saying where a fault happened.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use kfd_abi::GpuAddr;
use kfd_elf_loader::{Name, Symbol};

use crate::fault::CodeLocation;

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

/// The functions of one image. It owns no GPU memory, so it may be dropped under any lock.
pub(crate) struct Functions {
    pub(crate) base: GpuAddr,
    pub(crate) symbols: Box<[SymbolEntry]>,
}

/// The functions of every image that is still loaded.
#[derive(Default)]
pub(crate) struct CodeMap(Vec<Weak<Functions>>);

impl CodeMap {
    pub(crate) fn add(&mut self, functions: &Arc<Functions>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|functions| functions.strong_count() != 0);
        }
        self.0.push(Arc::downgrade(functions));
    }

    pub(crate) fn locate(&self, pc: GpuAddr) -> CodeLocation {
        locate(self.0.iter().filter_map(Weak::upgrade), pc)
    }
}

pub(crate) fn locate(mut code: impl Iterator<Item = Arc<Functions>>, pc: GpuAddr) -> CodeLocation {
    let found = code.find_map(|functions| {
        let offset = pc.checked_offset_from(functions.base)?;
        let function =
            functions.symbols.iter().find(|it| offset.wrapping_sub(it.offset) < it.size)?;
        Some((Name::new(&function.name).to_string(), offset - function.offset))
    });
    let (function, offset) = found.unzip();
    CodeLocation { pc, function, offset: offset.unwrap_or(0) }
}
