//! Checks arguments against a kernel's parameters while writing them.

use alloc::vec::Vec;

use kfd_elf_loader::{ArgumentError, ArgumentKind, ArgumentValue, Slot};

use super::arguments::{Arguments, Item, Visitor};
use super::kernel::KernelState;
use super::signature::{Kind, Offsets, Signature};
use crate::driver::mapped::Mapped;
use crate::error::{Error, Result, error};
use crate::memory::region::Region;
use crate::sync::uses::Access;

/// A parameter, reduced so that one comparison checks both kind and size.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub(crate) offset: u32,
    /// The size of a value, or one of the constants.
    shape: u32,
}

impl Parameter {
    const POINTER: u32 = u32::MAX;
    const OTHER: u32 = u32::MAX - 1;

    pub(crate) fn new(slot: &Slot) -> Self {
        let takes = |value| slot.check(0, &value).is_ok();
        let shape = match slot.kind {
            ArgumentKind::ByValue | ArgumentKind::Unknown => slot.size,
            _ if takes(ArgumentValue::Address(kfd_abi::GpuAddr::NULL)) => Self::POINTER,
            _ => Self::OTHER,
        };
        Self { offset: slot.offset, shape }
    }

    #[inline(always)]
    pub(crate) fn is_pointer(self) -> bool {
        self.shape == Self::POINTER
    }

    #[inline(always)]
    pub(crate) fn takes(self, value: &[u8]) -> bool {
        value.len() < Self::OTHER as usize && self.shape == value.len() as u32
    }
}

/// That of a kernel with these parameters.
pub(super) fn signature(slots: &[Slot]) -> Signature {
    let mut offsets = Offsets::default();
    let kind = |slot: &Slot| {
        let (parameter, bytes) = (Parameter::new(slot), slot.size as usize);
        if bytes == 0 || offsets.next(bytes) != slot.offset as usize {
            return Kind::Other;
        }
        if parameter.is_pointer() { Kind::Pointer } else { Kind::Value(parameter.shape as usize) }
    };
    Signature::of(&slots.iter().map(kind).collect::<Vec<_>>()).unwrap_or(Signature::NEVER)
}

/// Whoever must know which buffer each pointer is. The launch may still be refused.
pub(crate) trait Pointers {
    /// Called once for each pointer parameter in turn, with its buffer if it was given one.
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()>;

    fn indirect(&mut self, region: &Region, access: Access) -> Result<()>;
}

impl Pointers for () {
    #[inline(always)]
    fn pointer(&mut self, _: Option<(&Region, Access)>) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn indirect(&mut self, _: &Region, _: Access) -> Result<()> {
        Ok(())
    }
}

/// A launch's explicit arguments, in place.
#[derive(Clone, Copy)]
pub(crate) struct Packed {
    pub(crate) slot: Mapped,
    /// Bytes of LDS that they add to the kernel's own.
    pub(crate) lds: u32,
}

struct Packer<'a, U> {
    kernel: &'a KernelState,
    parameters: &'a [Parameter],
    next: usize,
    /// There if the arguments have the kernel's signature, and so need no further check.
    offsets: Option<Offsets>,
    packed: Packed,
    pointers: &'a mut U,
}

/// # Safety
///
/// `slot` has the kernel's `slot_bytes`, which nothing else uses.
#[inline(always)]
pub(crate) unsafe fn pack<A: Arguments>(
    kernel: &KernelState,
    arguments: &A,
    slot: Mapped,
    pointers: &mut impl Pointers,
) -> Result<Packed> {
    let packed = Packed { slot, lds: 0 };
    let mut packer = Packer { kernel, parameters: &[], next: 0, offsets: None, packed, pointers };
    if A::SIGNATURE == Some(kernel.signature) {
        packer.offsets = Some(Offsets::default());
        return arguments.describe_all(&mut packer).map(|()| packed);
    }
    if let Some(given) = arguments.parameters() {
        packer.parameters = &kernel.parameters;
        if given != packer.parameters.len() || given == 0 && !kernel.lists_parameters() {
            return Err(kernel.wrong_count(given));
        }
    }
    arguments.describe_all(&mut packer).map(|()| packer.packed)
}

impl<U: Pointers> Packer<'_, U> {
    #[inline(always)]
    fn put(
        &mut self,
        fits: impl FnOnce(Parameter) -> bool,
        item: Item<'_>,
        bytes: &[u8],
    ) -> Result<()> {
        let offset = match &mut self.offsets {
            Some(offsets) => offsets.next(bytes.len()),
            None if fits(self.parameters[self.next]) => self.parameters[self.next].offset as usize,
            None => return Err(self.kernel.mismatch(self.next, item.given())),
        };
        self.next += 1;
        // SAFETY: `pack`'s contract; the loader has checked that each parameter lies inside the
        // arguments, and the signature or `fits` that `bytes` is its size.
        unsafe { self.packed.slot.add(offset).write(bytes) };
        Ok(())
    }

    #[inline(always)]
    fn put_lds(&mut self, bytes: u32) -> Result<()> {
        let (index, fixed) = (self.next, self.kernel.entry().descriptor.group_segment_fixed_size);
        let slot = self.kernel.entry().slots()[index];
        slot.check(index, &ArgumentValue::Lds(bytes))
            .map_err(|error| self.kernel.refuse_argument(error))?;
        let mut end = fixed + self.packed.lds;
        let start = slot.place_lds(bytes, &mut end);
        let start = start
            .ok_or_else(|| self.kernel.refuse_argument(ArgumentError::LdsOverflow { index }))?;
        self.packed.lds = end - fixed;
        self.put(
            |_| true,
            Item::Lds(bytes),
            &u64::from(start).to_le_bytes()[..(slot.size as usize).min(8)],
        )
    }

    #[inline(always)]
    fn put_block(&mut self, bytes: &[u8]) -> Result<()> {
        let (kernel, given) = (self.kernel, bytes.len());
        let room = kernel.explicit_bytes;
        let fits = match kernel.lists_parameters() {
            // A struct of the arguments may end in padding.
            true => (room..=room.next_multiple_of(16)).contains(&given),
            false => given <= room,
        };
        if !fits {
            let limit = if kernel.lists_parameters() { "" } else { "at most " };
            return Err(error!(
                Arguments,
                "{} takes {limit}{room} bytes of arguments, but {given} were given",
                kernel.name()
            ));
        }
        // SAFETY: `pack`'s contract, and the explicit arguments lie inside the slot.
        unsafe {
            self.packed.slot.as_ptr::<u8>().write_bytes(0, room);
            self.packed.slot.write(&bytes[..given.min(room)]);
        }
        let parameters = kernel.parameters.iter();
        parameters
            .filter(|parameter| parameter.is_pointer())
            .try_for_each(|_| self.pointers.pointer(None))
    }
}

impl<U: Pointers> Visitor for Packer<'_, U> {
    #[inline(always)]
    fn visit(&mut self, item: Item<'_>) -> Result<()> {
        match item {
            Item::Value(bytes) => self.put(|parameter| parameter.takes(bytes), item, bytes),
            Item::Address(address) => {
                self.put(Parameter::is_pointer, item, &address.get().to_le_bytes())?;
                self.pointers.pointer(None)
            }
            Item::Buffer(region, access) => {
                self.put(Parameter::is_pointer, item, &region.address.get().to_le_bytes())?;
                self.pointers.pointer(Some((region, access)))
            }
            Item::Indirect(region, access) => self.pointers.indirect(region, access),
            Item::Lds(bytes) => self.put_lds(bytes),
            Item::Block(bytes) => self.put_block(bytes),
        }
    }
}

/// What was passed, for a message.
#[derive(Clone, Copy)]
pub(crate) enum Given {
    Value(usize),
    Other(&'static str),
}

impl Item<'_> {
    #[inline(always)]
    pub(crate) fn given(self) -> Given {
        match self {
            Self::Value(bytes) | Self::Block(bytes) => Given::Value(bytes.len()),
            Self::Address(_) => Given::Other("an address"),
            Self::Buffer(..) => Given::Other("a buffer"),
            Self::Indirect(..) => Given::Other("an Indirect"),
            Self::Lds(_) => Given::Other("an LDS size"),
        }
    }
}

impl core::fmt::Display for Given {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Value(bytes) => write!(f, "a value of {bytes} bytes"),
            Self::Other(what) => f.write_str(what),
        }
    }
}

fn wanted(slot: &Slot) -> Given {
    match Parameter::new(slot).shape {
        Parameter::POINTER => Given::Other("a pointer"),
        Parameter::OTHER if slot.kind == ArgumentKind::DynamicSharedPointer => {
            Given::Other("an LDS size")
        }
        Parameter::OTHER => Given::Other("an object that this runtime cannot pass"),
        size => Given::Value(size as usize),
    }
}

impl KernelState {
    #[cold]
    pub(crate) fn wrong_count(&self, given: usize) -> Error {
        let (name, slots) = (self.name(), self.entry().slots());
        if !self.lists_parameters() {
            return error!(
                Arguments,
                "the code object does not list the parameters of {name}; pass their bytes whole"
            );
        }
        let plural = if slots.len() == 1 { "" } else { "s" };
        let verb = if given == 1 { "was" } else { "were" };
        let mut message = alloc::format!(
            "{name} takes {} argument{plural}, but {given} {verb} given",
            slots.len()
        );
        for (index, slot) in slots.iter().enumerate().take(32) {
            message +=
                &alloc::format!("{} {}", if index == 0 { "; it takes" } else { "," }, wanted(slot));
        }
        error!(Arguments, "{message}")
    }

    #[cold]
    pub(crate) fn mismatch(&self, index: usize, given: Given) -> Error {
        let wanted = wanted(&self.entry().slots()[index]);
        error!(
            Arguments,
            "argument {index} (from 0) of {} is {wanted}, but {given} was given",
            self.name()
        )
    }

    fn refuse_argument(&self, error: ArgumentError) -> Error {
        error!(Arguments, "{}: {error}", self.name())
    }
}
