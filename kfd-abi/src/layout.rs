//! What the generated modules are built from.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Fails the build unless a struct has the size and offsets that libclang gave it.
macro_rules! layout {
    ($type:ty, $size:literal, { $($field:ident: $offset:literal,)* }) => {
        const _: () = {
            assert!(size_of::<$type>() == $size);
            $(assert!(core::mem::offset_of!($type, $field) == $offset);)*
        };
    };
}

/// An integer made of fields, which may overlap. Each is given as `high:low`.
macro_rules! packed_word {
    ($(#[$doc:meta])* $name:ident($int:ty): $($kind:ident $get:ident $with:ident $high:literal:$low:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name($int);

        impl $name {
            /// The word with these bits.
            #[inline]
            pub const fn from_bits(bits: $int) -> Self {
                Self(bits)
            }

            /// All the bits.
            #[inline]
            pub const fn into_bits(self) -> $int {
                self.0
            }

            $(packed_word!(@$kind $int, $get $with $high $low);)*
        }
    };
    (@flag $int:ty, $get:ident $with:ident $high:literal $low:literal) => {
        #[doc = concat!("Bit ", $low, ".")]
        #[inline]
        pub const fn $get(self) -> bool {
            self.0 >> $low & 1 != 0
        }

        #[doc = concat!("Replaces bit ", $low, ".")]
        #[inline]
        #[must_use]
        pub const fn $with(self, value: bool) -> Self {
            Self(self.0 & !(1 << $low) | (value as $int) << $low)
        }
    };
    (@number $int:ty, $get:ident $with:ident $high:literal $low:literal) => {
        #[doc = concat!("Bits ", $high, ":", $low, ".")]
        #[inline]
        pub const fn $get(self) -> u32 {
            self.0 as u32 >> $low & u32::MAX >> (31 - $high + $low)
        }

        #[doc = concat!("Replaces bits ", $high, ":", $low, "; `None` if `value` is too wide.")]
        #[inline]
        pub const fn $with(self, value: u32) -> Option<Self> {
            let max = u32::MAX >> (31 - $high + $low);
            if value > max {
                return None;
            }
            Some(Self((self.0 as u32 & !(max << $low) | value << $low) as $int))
        }
    };
}

/// Reads the start of a union as one of its members.
#[inline]
pub(crate) fn read_member<U: IntoBytes + Immutable, M: FromBytes + IntoBytes>(union: &U) -> M {
    const { assert!(size_of::<M>() <= size_of::<U>()) };
    let mut member = M::new_zeroed();
    member.as_mut_bytes().copy_from_slice(&union.as_bytes()[..size_of::<M>()]);
    member
}

/// Overwrites the start of a union and, as in C, leaves the rest.
#[inline]
pub(crate) fn write_member<U: FromBytes + IntoBytes, M: IntoBytes + Immutable>(
    union: &mut U,
    member: &M,
) {
    const { assert!(size_of::<M>() <= size_of::<U>()) };
    union.as_mut_bytes()[..size_of::<M>()].copy_from_slice(member.as_bytes());
}
