//! What can be passed to a kernel.

use kfd_abi::GpuAddr;
use zerocopy::{Immutable, IntoBytes};

use super::signature::{Kind, Signature};
use crate::error::Result;
use crate::memory::region::Region;
use crate::sync::uses::Access;

/// One argument, with its type erased.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Value(&'a [u8]),
    Address(GpuAddr),
    Buffer(&'a Region, Access),
    Lds(u32),
    /// Used through a stored pointer, so it fills no parameter.
    Indirect(&'a Region, Access),
    /// All parameters at once.
    Block(&'a [u8]),
}

pub trait Visitor {
    fn visit(&mut self, item: Item<'_>) -> Result<()>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass a number, `&buffer`, `&mut buffer`, or a struct as `kfd::Value(x)`; see `kfd::Argument`"
)]
pub trait Describe {
    /// How many parameters it fills.
    const PARAMETERS: usize = 1;
    /// That of every item that it describes.
    const KIND: Kind = Kind::Other;

    fn describe(&self) -> Item<'_>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel's list of arguments",
    note = "pass a tuple of up to 24, such as `(x,)` for one, or `&kfd::ArgumentList`"
)]
pub trait DescribeAll {
    const SIGNATURE: Option<Signature> = None;

    /// How many parameters they fill; `None` for an [`Item::Block`].
    fn parameters(&self) -> Option<usize>;

    fn describe_all(&self, visitor: &mut impl Visitor) -> Result<()>;
}

/// Calls `visit` with the memory among `arguments`, which have been packed.
#[inline(always)]
pub(crate) fn each_region(arguments: &impl Arguments, visit: impl FnMut(&Region, Access)) {
    struct Regions<F>(F);

    impl<F: FnMut(&Region, Access)> Visitor for Regions<F> {
        #[inline(always)]
        fn visit(&mut self, item: Item<'_>) -> Result<()> {
            if let Item::Buffer(region, access) | Item::Indirect(region, access) = item {
                self.0(region, access);
            }
            Ok(())
        }
    }

    let visited = arguments.describe_all(&mut Regions(visit));
    debug_assert!(visited.is_ok());
}

pub trait DescribeMemory {
    fn describe_memory(&self) -> (&Region, Access);
}

/// One argument of a kernel.
///
/// | Pass | For a parameter that is |
/// | --- | --- |
/// | a number, a `bool` or an array of numbers | a value of that size |
/// | [`Value`] | a struct, passed by value |
/// | `&buffer` | a pointer through which the kernel only reads |
/// | `&mut buffer` | a pointer through which it may write |
/// | `&shared` (a [`SharedBuffer`](crate::SharedBuffer)) | a pointer to memory shared with the host |
/// | `&signal` | a pointer to a [`Signal`](crate::Signal)'s 64-bit value. The host notices a kernel's change within 100 ms, or at once after [`Queue::signal`](crate::Queue::signal) |
/// | [`GpuAddr`] | any pointer, with no tracking; [`GpuAddr::NULL`] is a null pointer |
/// | [`Lds`] | an OpenCL `__local` pointer |
/// | [`Indirect`] | none: it declares memory reached through a stored pointer |
pub trait Argument: Describe {}

impl<T: Describe> Argument for T {}

/// All arguments of a launch: a tuple of up to 24 [`Argument`]s, or a reference to an
/// [`ArgumentList`](crate::ArgumentList), or [`ArgumentBytes`]. One argument alone is `(x,)`.
pub trait Arguments: DescribeAll {}

impl<T: DescribeAll> Arguments for T {}

/// An argument that is memory: `&buffer`, `&mut buffer` or `&shared`.
pub trait MemoryArgument: DescribeMemory {}

impl<T: DescribeMemory> MemoryArgument for T {}

/// Passes a struct by value. Derive zerocopy's `IntoBytes` and `Immutable` for it, and give it
/// `#[repr(C)]`.
#[derive(Clone, Copy, Debug)]
pub struct Value<T>(pub T);

/// Gives an OpenCL `__local` pointer this many bytes of LDS.
#[derive(Clone, Copy, Debug)]
pub struct Lds(pub u32);

/// Declares that the kernel reaches a buffer through a stored pointer: `Indirect(&buffer)` or
/// `Indirect(&mut buffer)`. It may stand anywhere among the arguments, and fills no parameter.
#[derive(Clone, Copy, Debug)]
pub struct Indirect<M>(pub M);

/// All arguments as the bytes that the kernel reads, laid out by the caller. Only their size is
/// checked, and no memory is declared.
#[derive(Clone, Copy, Debug)]
pub struct ArgumentBytes<'a>(pub &'a [u8]);

impl DescribeAll for ArgumentBytes<'_> {
    #[inline(always)]
    fn parameters(&self) -> Option<usize> {
        None
    }

    #[inline(always)]
    fn describe_all(&self, visitor: &mut impl Visitor) -> Result<()> {
        visitor.visit(Item::Block(self.0))
    }
}

macro_rules! by_value {
    ($($scalar:ty)*) => {$(
        impl Describe for $scalar {
            const KIND: Kind = Kind::Value(size_of::<Self>());

            #[inline(always)]
            fn describe(&self) -> Item<'_> {
                Item::Value(self.as_bytes())
            }
        }

        impl<const N: usize> Describe for [$scalar; N] {
            const KIND: Kind = Kind::Value(size_of::<Self>());

            #[inline(always)]
            fn describe(&self) -> Item<'_> {
                Item::Value(self.as_bytes())
            }
        }
    )*};
}

by_value!(bool u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 usize isize f32 f64);

impl<T: IntoBytes + Immutable> Describe for Value<T> {
    const KIND: Kind = Kind::Value(size_of::<T>());

    #[inline(always)]
    fn describe(&self) -> Item<'_> {
        Item::Value(self.0.as_bytes())
    }
}

impl Describe for GpuAddr {
    const KIND: Kind = Kind::Pointer;

    #[inline(always)]
    fn describe(&self) -> Item<'_> {
        Item::Address(*self)
    }
}

impl Describe for Lds {
    #[inline(always)]
    fn describe(&self) -> Item<'_> {
        Item::Lds(self.0)
    }
}

impl<M: MemoryArgument> Describe for Indirect<M> {
    const PARAMETERS: usize = 0;

    #[inline(always)]
    fn describe(&self) -> Item<'_> {
        let (region, access) = self.0.describe_memory();
        Item::Indirect(region, access)
    }
}

impl DescribeAll for () {
    #[inline(always)]
    fn parameters(&self) -> Option<usize> {
        Some(0)
    }

    #[inline(always)]
    fn describe_all(&self, _: &mut impl Visitor) -> Result<()> {
        Ok(())
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Argument, $($rest: Argument),*> DescribeAll for ($first, $($rest,)*) {
            const SIGNATURE: Option<Signature> = Signature::of(&[$first::KIND, $($rest::KIND),*]);

            #[inline(always)]
            fn parameters(&self) -> Option<usize> {
                Some($first::PARAMETERS $(+ $rest::PARAMETERS)*)
            }

            #[inline(always)]
            #[allow(non_snake_case, reason = "each element is named after its type")]
            fn describe_all(&self, visitor: &mut impl Visitor) -> Result<()> {
                let ($first, $($rest,)*) = self;
                visitor.visit($first.describe())?;
                $(visitor.visit($rest.describe())?;)*
                Ok(())
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
