//! Registers as types, looked up at compile time.

use core::fmt;
use core::marker::PhantomData;

use crate::{Block, RegisterMap};

/// Declares registers of one chip as types, and their fields as constants.
///
/// Names are looked up while compiling, so the program holds a few numbers and no table. Each type
/// wraps the register's value, and implements [`TypedRegister`].
///
/// ```
/// use kfd_regs::TypedRegister;
///
/// kfd_regs::registers! {
///     for GFX1013;
///     pub GRBM_STATUS { CP_BUSY, GUI_ACTIVE }
///     COMPUTE_TMPRING_SIZE { WAVES, WAVESIZE }
/// }
///
/// assert_eq!(GRBM_STATUS::LOCATION.byte_address(), Some(0x8010));
/// assert_eq!(GRBM_STATUS(0xA000_3028).get(GRBM_STATUS::GUI_ACTIVE), 1);
/// let size = COMPUTE_TMPRING_SIZE(0x20).with(COMPUTE_TMPRING_SIZE::WAVESIZE, 4);
/// assert_eq!(size, Some(COMPUTE_TMPRING_SIZE(0x4020)));
/// ```
///
/// A register that the chip lacks does not compile:
///
/// ```compile_fail,E0080
/// kfd_regs::registers! { for GFX1013; GRBM_STAUTS {} }
/// ```
///
/// Nor does a field that the register lacks, used or not:
///
/// ```compile_fail,E0080
/// kfd_regs::registers! { for GFX1013; GRBM_STATUS { GUI_ACTVE } }
/// ```
///
/// Nor one register's field in another's value:
///
/// ```compile_fail,E0308
/// # use kfd_regs::TypedRegister;
/// kfd_regs::registers! { for GFX1013; GRBM_STATUS { GUI_ACTIVE } CP_STAT {} }
/// CP_STAT(0).get(GRBM_STATUS::GUI_ACTIVE);
/// ```
#[macro_export]
macro_rules! registers {
    (for $chip:ident; $($(#[$meta:meta])* $vis:vis $name:ident { $($field:ident),* $(,)? })*) => {$(
        #[doc = concat!("A value of the register `", stringify!($name), "`.")]
        $(#[$meta])*
        #[allow(nonstandard_style, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        $vis struct $name(pub u32);

        impl $crate::TypedRegister for $name {
            const LOCATION: $crate::Location =
                $crate::Location::of(&$crate::RegisterMap::$chip, stringify!($name)).expect(concat!(
                    stringify!($chip), " has no register ", stringify!($name),
                    ", or it is indirect, or its block's feature of kfd-regs is off"
                ));

            fn from_bits(bits: u32) -> Self {
                Self(bits)
            }

            fn into_bits(self) -> u32 {
                self.0
            }
        }

        #[allow(nonstandard_style)]
        impl $name {$(
            #[doc = concat!("The field `", stringify!($field), "`.")]
            pub const $field: $crate::TypedField<Self> = $crate::TypedField::of(
                &$crate::RegisterMap::$chip, stringify!($name), stringify!($field),
            ).expect(concat!(
                stringify!($name), " has no field ", stringify!($field), " on ", stringify!($chip)
            ));
        )*}

        // An associated constant is evaluated only if something uses it.
        const _: () = {
            let _ = <$name as $crate::TypedRegister>::LOCATION;
            $(let _ = $name::$field;)*
        };
    )*};
}

/// The value of a register that [`registers!`] declared.
pub trait TypedRegister: Copy {
    /// Where the register is.
    const LOCATION: Location;

    /// The value with these bits.
    fn from_bits(bits: u32) -> Self;

    /// All the bits.
    fn into_bits(self) -> u32;

    /// One field.
    fn get(self, field: TypedField<Self>) -> u32 {
        (self.into_bits() & field.mask()) >> field.low_bit()
    }

    /// This value with one field replaced; `None` if `value` is too wide for it.
    fn with(self, field: TypedField<Self>, value: u32) -> Option<Self> {
        let others = self.into_bits() & !field.mask();
        (value <= field.max()).then(|| Self::from_bits(others | value << field.low_bit()))
    }
}

/// Where a typed register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    block: Block,
    segment: usize,
    offset: u32,
    dword_address: Option<u64>,
}

impl Location {
    #[doc(hidden)] // For the macro.
    pub const fn of(map: &RegisterMap, name: &str) -> Option<Self> {
        let Some(register) = map.find(name) else { return None };
        let Some(segment) = register.segment() else { return None };
        let (block, offset) = (register.block(), register.offset());
        Some(Self { block, segment, offset, dword_address: register.dword_address() })
    }

    /// The block whose bases it needs.
    pub const fn block(self) -> Block {
        self.block
    }

    /// Its segment (`_BASE_IDX`).
    pub const fn segment(self) -> usize {
        self.segment
    }

    /// Dwords from its segment's base.
    pub const fn offset(self) -> u32 {
        self.offset
    }

    /// As packets count; `None` if only the chip's discovery table has the base.
    pub const fn dword_address(self) -> Option<u64> {
        self.dword_address
    }

    /// Bytes into the GPU's register space; `None` if only the chip's discovery table has the base.
    pub const fn byte_address(self) -> Option<u64> {
        match self.dword_address {
            Some(dwords) => Some(dwords * 4),
            None => None,
        }
    }

    /// The dword address in a block with these segment bases; `None` if they are too few.
    pub fn dword_address_in(self, bases: impl IntoIterator<Item = u32>) -> Option<u64> {
        Some(u64::from(bases.into_iter().nth(self.segment)?) + u64::from(self.offset))
    }
}

/// A field of the typed register `R`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TypedField<R> {
    mask: u32,
    register: PhantomData<R>,
}

impl<R> TypedField<R> {
    #[doc(hidden)] // For the macro.
    pub const fn of(map: &RegisterMap, register: &str, field: &str) -> Option<Self> {
        let Some(register) = map.find(register) else { return None };
        match register.field(field) {
            Some(field) if field.high_bit() < 32 => {
                Some(Self { mask: field.mask() as u32, register: PhantomData })
            }
            _ => None,
        }
    }

    /// Its bits, in place.
    pub const fn mask(&self) -> u32 {
        self.mask
    }

    /// Its lowest bit.
    pub const fn low_bit(&self) -> u32 {
        self.mask.trailing_zeros()
    }

    /// Its largest value.
    pub const fn max(&self) -> u32 {
        self.mask >> self.low_bit()
    }
}

impl<R> fmt::Debug for TypedField<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypedField({:#010x})", self.mask)
    }
}
