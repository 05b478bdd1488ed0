//! A kernel's argument list.

use core::fmt;

use super::msgpack::{Fault, Reader};
use crate::{Error, Name, Slot};

macro_rules! hidden_kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $size:literal;)*) => {
        /// An argument that the launcher fills in, not the caller.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum HiddenKind {
            $($(#[$doc])* $variant,)*
            /// Padding (`hidden_none`), or a kind newer than this crate. It is set to zero.
            Other,
        }

        /// Every kind but `Other`, in the enum's order, with its name and size.
        pub(crate) const HIDDEN_KINDS: &[(HiddenKind, &str, u8)] = &[$((HiddenKind::$variant, $name, $size)),*];
    };
}

// Names are from LLVM's AMDGPU usage guide, and sizes as clang emits them. No header holds either.
hidden_kinds! {
    /// Whole workgroups in X.
    BlockCountX = "hidden_block_count_x", 4;
    /// Whole workgroups in Y.
    BlockCountY = "hidden_block_count_y", 4;
    /// Whole workgroups in Z.
    BlockCountZ = "hidden_block_count_z", 4;
    /// A workgroup's size in X.
    GroupSizeX = "hidden_group_size_x", 2;
    /// A workgroup's size in Y.
    GroupSizeY = "hidden_group_size_y", 2;
    /// A workgroup's size in Z.
    GroupSizeZ = "hidden_group_size_z", 2;
    /// The size of the partial workgroup in X.
    RemainderX = "hidden_remainder_x", 2;
    /// The size of the partial workgroup in Y.
    RemainderY = "hidden_remainder_y", 2;
    /// The size of the partial workgroup in Z.
    RemainderZ = "hidden_remainder_z", 2;
    /// OpenCL's global offset in X.
    GlobalOffsetX = "hidden_global_offset_x", 8;
    /// OpenCL's global offset in Y.
    GlobalOffsetY = "hidden_global_offset_y", 8;
    /// OpenCL's global offset in Z.
    GlobalOffsetZ = "hidden_global_offset_z", 8;
    /// The grid's dimensions, 1 to 3.
    GridDims = "hidden_grid_dims", 2;
    /// Bytes of LDS that the launch adds.
    DynamicLdsSize = "hidden_dynamic_lds_size", 4;
    /// The high half of the scratch aperture's address.
    PrivateBase = "hidden_private_base", 4;
    /// The high half of the LDS aperture's address.
    SharedBase = "hidden_shared_base", 4;
    /// The address of an `amd_queue_t`.
    QueuePtr = "hidden_queue_ptr", 8;
    /// OpenCL's printf buffer.
    PrintfBuffer = "hidden_printf_buffer", 8;
    /// ROCm's host call buffer.
    HostcallBuffer = "hidden_hostcall_buffer", 8;
    /// ROCm's state for synchronising grids.
    MultigridSyncArg = "hidden_multigrid_sync_arg", 8;
    /// ROCm's device heap.
    HeapV1 = "hidden_heap_v1", 8;
    /// OpenCL's default device queue.
    DefaultQueue = "hidden_default_queue", 8;
    /// OpenCL's link to the enqueuing kernel.
    CompletionAction = "hidden_completion_action", 8;
}

impl HiddenKind {
    pub(crate) const COUNT: usize = HIDDEN_KINDS.len();

    /// The size that every argument of this kind has.
    pub(crate) fn size(self) -> Option<u32> {
        HIDDEN_KINDS.get(self as usize).map(|&(_, _, size)| size.into())
    }
}

/// What an argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A scalar, vector or struct.
    ByValue,
    /// The address of memory.
    GlobalBuffer,
    /// OpenCL's `__local` pointer: an offset into LDS that the launch sets aside.
    DynamicSharedPointer,
    /// The address of a sampler descriptor.
    Sampler,
    /// The address of an image descriptor.
    Image,
    /// The address of an OpenCL pipe.
    Pipe,
    /// The address of an OpenCL device queue.
    Queue,
    /// An explicit kind newer than this crate. It takes bytes.
    Unknown,
    /// One that the launcher fills in.
    Hidden(HiddenKind),
}

const EXPLICIT_KINDS: &[(ArgumentKind, &str)] = &[
    (ArgumentKind::ByValue, "by_value"),
    (ArgumentKind::GlobalBuffer, "global_buffer"),
    (ArgumentKind::DynamicSharedPointer, "dynamic_shared_pointer"),
    (ArgumentKind::Sampler, "sampler"),
    (ArgumentKind::Image, "image"),
    (ArgumentKind::Pipe, "pipe"),
    (ArgumentKind::Queue, "queue"),
];

impl ArgumentKind {
    fn from_name(name: &[u8]) -> Self {
        if name.starts_with(b"hidden_") {
            let row = HIDDEN_KINDS.iter().find(|row| row.1.as_bytes() == name);
            return Self::Hidden(row.map_or(HiddenKind::Other, |row| row.0));
        }
        EXPLICIT_KINDS
            .iter()
            .find(|row| row.1.as_bytes() == name)
            .map_or(Self::Unknown, |row| row.0)
    }

    /// Whether the launcher fills it in.
    pub const fn is_hidden(self) -> bool {
        matches!(self, Self::Hidden(_))
    }

    /// Whether it takes a 64-bit GPU address.
    pub const fn is_address(self) -> bool {
        matches!(self, Self::GlobalBuffer | Self::Sampler | Self::Image | Self::Pipe | Self::Queue)
    }
}

impl fmt::Display for ArgumentKind {
    /// The metadata's spelling.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Hidden(kind) => {
                HIDDEN_KINDS.get(kind as usize).map_or("hidden_none", |row| row.1)
            }
            kind => EXPLICIT_KINDS.iter().find(|row| row.0 == kind).map_or("unknown", |row| row.1),
        })
    }
}

/// One argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Where it goes and what it takes.
    pub slot: Slot,
    /// Its kind as the metadata spells it, even if this crate does not know it.
    pub kind_name: Name<'a>,
    /// Its name in the source, if the compiler kept that.
    pub name: Option<Name<'a>>,
    /// Its type in the source; OpenCL gives it.
    pub type_name: Option<Name<'a>>,
    /// What a pointer points into, such as `global`.
    pub address_space: Option<Name<'a>>,
    /// Whether the compiler says that the kernel never writes through this pointer.
    pub is_read_only: bool,
}

impl<'a> Argument<'a> {
    fn parse(reader: &mut Reader<'a>) -> Result<Option<Self>, Fault> {
        let (mut offset, mut size, mut kind_name, mut pointee_alignment) = (None, None, None, 1);
        let (mut name, mut type_name, mut address_space, mut access) = (None, None, None, None);
        for _ in 0..reader.map()? {
            let key = reader.string()?;
            if key == b".offset" {
                offset = Some(reader.number()?);
            } else if key == b".size" {
                size = Some(reader.number()?);
            } else if key == b".pointee_align" {
                pointee_alignment = reader.number()?.max(1);
            } else {
                let field = match key {
                    _ if key == b".value_kind" => &mut kind_name,
                    _ if key == b".address_space" => &mut address_space,
                    _ if key == b".name" => &mut name,
                    _ if key == b".type_name" => &mut type_name,
                    _ if key == b".actual_access" => &mut access,
                    _ => {
                        reader.skip()?;
                        continue;
                    }
                };
                *field = Some(Name::new(reader.string()?));
            }
        }
        let (Some(offset), Some(size), Some(kind_name)) = (offset, size, kind_name) else {
            return Ok(None);
        };
        let kind = ArgumentKind::from_name(kind_name.as_bytes());
        let slot = Slot { offset, size, kind, pointee_alignment };
        let is_read_only = access.is_some_and(|access| access == "read_only");
        Ok(Some(Self { slot, kind_name, name, type_name, address_space, is_read_only }))
    }
}

/// A kernel's arguments, in order.
#[derive(Clone, Debug)]
pub struct Arguments<'a> {
    reader: Reader<'a>,
    left: u32,
}

impl<'a> Arguments<'a> {
    pub(super) fn new(reader: Reader<'a>, left: u32) -> Self {
        Self { reader, left }
    }

    pub(crate) fn try_next(&mut self) -> Result<Option<Argument<'a>>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let argument = Argument::parse(&mut self.reader)?;
        argument.map(Some).ok_or(Error::Malformed("an argument lacks its offset, size or kind"))
    }

    /// Only those that the caller supplies.
    pub fn explicit(self) -> impl Iterator<Item = Argument<'a>> + Clone {
        self.filter(|argument| !argument.slot.kind.is_hidden())
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = Argument<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        // A `Kernel` has walked the whole list before it hands one out.
        self.try_next().ok()?
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Arguments<'_> {}
