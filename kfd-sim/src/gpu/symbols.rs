//! Finding a kernel's name and descriptor from its entry address.
//!
//! Hardware knows neither. But a loaded code object usually starts with its ELF header, which
//! leads to its dynamic symbols. Anything odd on the way just leaves the kernel nameless.

use std::collections::HashMap;
use std::sync::Arc;

use kfd_abi::KernelDescriptor;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::{LittleEndian as LE, Pod};
use zerocopy::{FromZeros, IntoBytes};

use super::port::{Port, Route};
use crate::memory::PAGE;

/// How far before a kernel its image may start.
const MAX_IMAGE_BYTES: u64 = 64 << 20;
const MAX_DYNAMIC_ENTRIES: u64 = 64;
const MAX_SYMBOLS: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 4096;
const MAX_CACHED_KERNELS: usize = 4096;

/// The length of the prologue that is skipped when arguments are preloaded.
pub(super) const PRELOAD_PROLOGUE: u64 = 256;

#[derive(Clone, Debug)]
pub(super) struct Kernel {
    pub(super) name: Arc<str>,
    pub(super) descriptor: Option<KernelDescriptor>,
    pub(super) descriptor_address: Option<u64>,
}

#[derive(Debug)]
struct Known {
    kernel: Kernel,
    /// The instruction caches' epoch when it was looked up.
    invalidations: u64,
}

/// Kernels by entry address.
#[derive(Debug, Default)]
pub(super) struct KernelCache(HashMap<u64, Known>);

impl KernelCache {
    pub(super) fn at(&mut self, port: &mut Port<'_>, entry: u64) -> Kernel {
        let invalidations = port.device.instruction_epoch(port.xccs());
        if let Some(known) = self.0.get(&entry).filter(|known| known.invalidations == invalidations)
        {
            // Other code may have been put here without the invalidation that it needs.
            if known
                .kernel
                .descriptor_address
                .and_then(|address| descriptor_of(port, address, entry))
                == known.kernel.descriptor
            {
                return known.kernel.clone();
            }
        }
        let name = || format!("<unnamed at {entry:#x}>").into();
        let nameless = || Kernel { name: name(), descriptor: None, descriptor_address: None };
        let kernel = look_up(port, entry).unwrap_or_else(nameless);
        if self.0.len() >= MAX_CACHED_KERNELS {
            self.0.clear();
        }
        self.0.insert(entry, Known { kernel: kernel.clone(), invalidations });
        kernel
    }
}

/// The caller bounds `count`.
fn read_all<T: Pod>(port: &mut Port<'_>, address: u64, count: u64) -> Option<Vec<T>> {
    // Words, so that the bytes are aligned for `T`.
    let mut words = vec![0_u64; (count as usize * size_of::<T>()).div_ceil(8)];
    port.read(Route::Unwatched, address, words.as_mut_bytes()).ok()?;
    Some(object::slice_from_bytes(words.as_bytes(), count as usize).ok()?.0.to_vec())
}

/// The descriptor at `address`, if it leads to `entry`.
fn descriptor_of(port: &mut Port<'_>, address: u64, entry: u64) -> Option<KernelDescriptor> {
    let mut descriptor = KernelDescriptor::new_zeroed();
    port.read(Route::Unwatched, address, descriptor.as_mut_bytes()).ok()?;
    let past_start =
        entry.wrapping_sub(address.wrapping_add_signed(descriptor.kernel_code_entry_byte_offset));
    (past_start == 0 || (past_start == PRELOAD_PROLOGUE && descriptor.kernarg_preload != 0))
        .then_some(descriptor)
}

fn image_start(port: &mut Port<'_>, entry: u64) -> Option<u64> {
    let lowest =
        port.mapping(entry, "a read of").ok()?.start.max(entry.saturating_sub(MAX_IMAGE_BYTES));
    let mut pages = (lowest.div_ceil(PAGE)..=entry / PAGE).rev().map(|page| page * PAGE);
    pages.find(|&page| {
        port.read_word(Route::Unwatched, page, 4)
            .is_ok_and(|word| word.to_le_bytes()[..4] == elf::ELFMAG)
    })
}

fn name_at(port: &mut Port<'_>, address: u64) -> Arc<str> {
    let byte = |offset| port.read_word(Route::Unwatched, address.wrapping_add(offset), 1).ok();
    let bytes: Vec<u8> = (0..)
        .map_while(byte)
        .map(|byte| byte as u8)
        .take_while(|&byte| byte != 0)
        .take(MAX_NAME_BYTES)
        .collect();
    String::from_utf8_lossy(bytes.strip_suffix(b".kd").unwrap_or(&bytes)).into()
}

fn look_up(port: &mut Port<'_>, entry: u64) -> Option<Kernel> {
    let base = image_start(port, entry)?;
    let header = *read_all::<FileHeader64<LE>>(port, base, 1)?.first()?;
    let segments = base.checked_add(header.e_phoff.get(LE))?;
    let segments = read_all::<ProgramHeader64<LE>>(port, segments, header.e_phnum.get(LE).into())?;
    let dynamic = segments.iter().find(|segment| segment.p_type.get(LE) == elf::PT_DYNAMIC)?;
    let count = (dynamic.p_memsz.get(LE) / size_of::<Dyn64<LE>>() as u64).min(MAX_DYNAMIC_ENTRIES);
    let entries = read_all::<Dyn64<LE>>(port, base.checked_add(dynamic.p_vaddr.get(LE))?, count)?;
    let table = |tag| {
        entries.iter().find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    };

    // The symbols' count is not given, but another table follows them.
    let (symbols, names) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
    let others = [table(elf::DT_HASH), table(elf::DT_GNU_HASH), Some(names)];
    let end = others.into_iter().flatten().filter(|&start| start > symbols).min()?;
    let count = ((end - symbols) / size_of::<Sym64<LE>>() as u64).min(MAX_SYMBOLS);
    let symbols = read_all::<Sym64<LE>>(port, base.checked_add(symbols)?, count)?;
    let is_descriptor = |symbol: &&Sym64<LE>| {
        symbol.st_type() == elf::STT_OBJECT
            && symbol.st_size.get(LE) == size_of::<KernelDescriptor>() as u64
    };
    symbols.iter().filter(is_descriptor).find_map(|symbol| {
        let address = base.checked_add(symbol.st_value.get(LE))?;
        let descriptor = Some(descriptor_of(port, address, entry)?);
        let name =
            name_at(port, base.checked_add(names)?.checked_add(symbol.st_name.get(LE).into())?);
        Some(Kernel { name, descriptor, descriptor_address: Some(address) })
    })
}
