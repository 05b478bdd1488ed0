//! Buffers and signals as a kernel's arguments.

use super::buffer::{Buffer, Element};
use super::shared::{SharedBuffer, Word};
use super::signal::Signal;
use crate::code::arguments::{Describe, DescribeMemory, Item};
use crate::code::signature::Kind;
use crate::memory::region::Region;
use crate::sync::uses::Access;

macro_rules! by_address {
    ($($memory:ty where T: $bound:ident => $access:ident),*) => {$(
        impl<T: $bound> DescribeMemory for $memory {
            #[inline(always)]
            fn describe_memory(&self) -> (&Region, Access) {
                (&self.region, Access::$access)
            }
        }

        impl<T: $bound> Describe for $memory {
            const KIND: Kind = Kind::Pointer;

            #[inline(always)]
            fn describe(&self) -> Item<'_> {
                Item::Buffer(&self.region, Access::$access)
            }
        }
    )*};
}

by_address!(
    &Buffer<T> where T: Element => Read,
    &mut Buffer<T> where T: Element => Write,
    &SharedBuffer<T> where T: Word => Write
);

impl Describe for &Signal {
    const KIND: Kind = Kind::Pointer;

    #[inline(always)]
    fn describe(&self) -> Item<'_> {
        Item::Buffer(&self.state.region, Access::Write)
    }
}
