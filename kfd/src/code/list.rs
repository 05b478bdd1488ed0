//! Arguments chosen at run time.

use alloc::vec::Vec;
use core::ops::Range;

use kfd_abi::GpuAddr;

use super::arguments::{Argument, DescribeAll, Item, Visitor};
use crate::error::{Result, error};
use crate::memory::region::Region;
use crate::sync::uses::Access;

#[derive(Clone, Debug)]
enum Stored {
    Value(Range<usize>),
    Address(GpuAddr),
    Buffer(Region, Access),
    Lds(u32),
    Indirect(Region, Access),
    Block(Range<usize>),
}

/// A reusable list of a kernel's arguments, for when their number or types are known only at run
/// time. It keeps its buffers alive, and they may alias.
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let mut y = gpu.upload(&[1.0f32; 8])?;
/// let mut arguments = kfd::ArgumentList::new();
/// arguments.push(&mut y).push(&y).push(2.0f32).push(8u32);
/// assert_eq!(arguments.len(), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ArgumentList {
    items: Vec<Stored>,
    bytes: Vec<u8>,
    parameters: usize,
    is_block: bool,
}

impl ArgumentList {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// All arguments as the bytes that the kernel reads, laid out by the caller. Only their size
    /// is checked. This is the one way to pass arguments to a kernel whose metadata lists none,
    /// such as GCC's. Declare the buffers by pushing [`Indirect`](crate::Indirect).
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut list = Self { is_block: true, ..Self::default() };
        list.store(Item::Block(bytes));
        list
    }

    /// Appends an argument.
    pub fn push<A: Argument>(&mut self, argument: A) -> &mut Self {
        self.parameters += A::PARAMETERS;
        self.store(argument.describe());
        self
    }

    /// Appends a value of any size, given as its bytes.
    pub fn push_bytes(&mut self, value: &[u8]) -> &mut Self {
        self.parameters += 1;
        self.store(Item::Value(value));
        self
    }

    /// How many parameters the pushed arguments fill.
    pub fn len(&self) -> usize {
        self.parameters
    }

    /// Whether they fill none.
    pub fn is_empty(&self) -> bool {
        self.parameters == 0
    }

    /// Empties the list, and keeps its capacity.
    pub fn clear(&mut self) {
        self.items.clear();
        self.bytes.clear();
        (self.parameters, self.is_block) = (0, false);
    }

    fn store(&mut self, item: Item<'_>) {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let stored = match item {
            Item::Value(bytes) => Stored::Value(keep(bytes)),
            Item::Block(bytes) => Stored::Block(keep(bytes)),
            Item::Address(address) => Stored::Address(address),
            Item::Buffer(region, access) => Stored::Buffer(region.clone(), access),
            Item::Indirect(region, access) => Stored::Indirect(region.clone(), access),
            Item::Lds(bytes) => Stored::Lds(bytes),
        };
        self.items.push(stored);
    }
}

impl DescribeAll for &ArgumentList {
    #[inline]
    fn parameters(&self) -> Option<usize> {
        (!self.is_block).then_some(self.parameters)
    }

    fn describe_all(&self, visitor: &mut impl Visitor) -> Result<()> {
        if self.is_block && self.parameters != 0 {
            return Err(error!(Arguments, "a list made from bytes takes only Indirect arguments"));
        }
        self.items.iter().try_for_each(|stored| {
            visitor.visit(match stored {
                Stored::Value(range) => Item::Value(&self.bytes[range.clone()]),
                Stored::Block(range) => Item::Block(&self.bytes[range.clone()]),
                Stored::Address(address) => Item::Address(*address),
                Stored::Buffer(region, access) => Item::Buffer(region, *access),
                Stored::Indirect(region, access) => Item::Indirect(region, *access),
                Stored::Lds(bytes) => Item::Lds(*bytes),
            })
        })
    }
}
