//! Dynamic relocations, as LLVM's AMDGPU usage guide defines them.

use kfd_abi::{GpuAddr, elf as amdgpu};
use object::LittleEndian as Le;
use object::elf::{self, Rela64};

use crate::symbols::{RawSymbol, is_absolute, is_defined};
use crate::{CodeObject, Error, Name};

pub(crate) type RawRelocation = Rela64<Le>;

/// A place in the image that depends on where the image is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation<'a> {
    /// The place's distance from the image's base, in bytes.
    pub offset: u64,
    /// An `R_AMDGPU_*` number, which [`kfd_abi::elf::relocation_name`] names.
    pub kind: u32,
    /// The symbol whose address is taken, if any.
    pub symbol: Option<Name<'a>>,
    /// What is added to the symbol's address, or to the base.
    pub addend: i64,
}

impl<'a> CodeObject<'a> {
    /// The relocations as the file lists them, whether or not they can be applied.
    pub fn relocations(&self) -> impl ExactSizeIterator<Item = Relocation<'a>> + Clone + use<'a> {
        let this = *self;
        self.relocations.iter().map(move |raw| Relocation {
            offset: raw.r_offset.get(Le),
            kind: raw.r_type(Le, false).0,
            symbol: this.symbol_of(raw).ok().flatten().map(|symbol| this.exported.name(symbol)),
            addend: raw.r_addend.get(Le),
        })
    }

    /// Checks that every relocation can be applied, before memory is set aside for the image.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load) that do not depend on its arguments.
    pub fn check_relocations(&self) -> Result<(), Error> {
        self.for_each_patch(GpuAddr::NULL, &mut |_, _| {})
    }

    /// Calls `patch` with each offset and the bytes that belong there, all inside the image.
    pub(crate) fn for_each_patch(
        &self,
        base: GpuAddr,
        patch: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), Error> {
        for raw in self.relocations {
            let (offset, kind) = (raw.r_offset.get(Le), raw.r_type(Le, false).0);
            let (origin, part) = match kind {
                amdgpu::R_AMDGPU_NONE => continue,
                amdgpu::R_AMDGPU_RELATIVE64 => (base.get(), 0..8),
                amdgpu::R_AMDGPU_ABS64 => (self.resolve(raw, base)?, 0..8),
                amdgpu::R_AMDGPU_ABS32 | amdgpu::R_AMDGPU_ABS32_LO => {
                    (self.resolve(raw, base)?, 0..4)
                }
                amdgpu::R_AMDGPU_ABS32_HI => (self.resolve(raw, base)?, 4..8),
                _ => return Err(Error::UnsupportedRelocation { kind, offset }),
            };
            let value = origin.wrapping_add_signed(raw.r_addend.get(Le));
            if kind == amdgpu::R_AMDGPU_ABS32 && u32::try_from(value).is_err() {
                return Err(Error::RelocationOverflow { offset, value });
            }
            if !self.segments.holds(offset, part.len() as u64) {
                return Err(Error::Malformed("a relocation lies outside the image"));
            }
            patch(offset as usize, &value.to_le_bytes()[part]);
        }
        Ok(())
    }

    fn symbol_of(&self, raw: &RawRelocation) -> Result<Option<&'a RawSymbol>, Error> {
        match raw.r_sym(Le, false) {
            0 => Ok(None),
            index => (self.exported.symbols.get(index as usize).map(Some))
                .ok_or(Error::Malformed("a relocation names a symbol that does not exist")),
        }
    }

    #[inline(never)]
    fn resolve(&self, raw: &RawRelocation, base: GpuAddr) -> Result<u64, Error> {
        let Some(symbol) = self.symbol_of(raw)? else { return Ok(0) };
        let value = symbol.st_value.get(Le);
        if is_absolute(symbol) {
            Ok(value)
        } else if is_defined(symbol) {
            Ok(base.get().wrapping_add(value))
        } else if symbol.st_bind() == elf::STB_WEAK {
            Ok(0)
        } else {
            Err(Error::UndefinedSymbol { name: self.exported.name(symbol).into() })
        }
    }
}
