//! What a launch takes: a grid and a list of arguments.

use std::ffi::c_void;
use std::sync::Arc;

use kfd::{ArgumentList, Buffer, GpuAddr, Grid, Indirect, Lds, Signal};

use crate::handles::Handle;
use crate::loan::Borrowed;
use crate::pointers::{array, required};
use crate::status::{Failure, Result, invalid};
use crate::{kfd_buffer, kfd_signal};

/// The shape of a launch. Give all three dimensions: 0 workgroups in any runs nothing.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_grid {
    /// Workgroups in x, y and z.
    pub groups: [u32; 3],
    /// Threads of each workgroup in x, y and z.
    pub block: [u32; 3],
    /// LDS for each workgroup, beyond what the kernel declares.
    pub lds_bytes: u32,
    /// Stack for each thread of a kernel that cannot know its need; 0 gives 8 KiB.
    pub stack_bytes: u32,
    /// 0, or `KFD_GRID_OVERLAP`.
    pub flags: u32,
    /// Zeroes, for later versions.
    pub reserved: [u32; 7],
}

/// The launch may start before the earlier work of its queue or batch has finished, so it must not
/// depend on that. Its fence still covers it all.
pub const KFD_GRID_OVERLAP: u32 = 1;

/// The grid, and whether its launch overlaps.
pub(crate) fn read_grid(grid: Option<&kfd_grid>) -> Result<(Grid, bool)> {
    let &kfd_grid { groups, block, lds_bytes, stack_bytes, flags, reserved } =
        required(grid, "grid")?;
    if flags & !KFD_GRID_OVERLAP != 0 {
        return Err(invalid(format!("the grid's `flags` of {flags:#x} has unknown bits")));
    }
    if reserved != [0; 7] {
        return Err(invalid(format!("the grid's `reserved` is {reserved:?}; zero it")));
    }
    let stack = if stack_bytes == 0 { Grid::DEFAULT_STACK_BYTES } else { stack_bytes };
    Ok((
        Grid::new(groups, block).with_lds_bytes(lds_bytes).with_stack_bytes(stack),
        flags & KFD_GRID_OVERLAP != 0,
    ))
}

/// A scalar, vector or struct: `number` bytes at `data`.
pub const KFD_ARGUMENT_VALUE: u32 = 1;
/// A pointer through which the kernel only reads: `number` is a buffer's id.
pub const KFD_ARGUMENT_READ: u32 = 2;
/// A pointer through which the kernel may write: `number` is a buffer's id.
pub const KFD_ARGUMENT_WRITE: u32 = 3;
/// Any pointer, with no tracking: `number` is a GPU address, or 0 for null.
pub const KFD_ARGUMENT_ADDRESS: u32 = 4;
/// An OpenCL `__local` pointer: `number` is its bytes of LDS.
pub const KFD_ARGUMENT_LDS: u32 = 5;
/// Fills no parameter: the kernel reads buffer `number` through a stored pointer.
pub const KFD_ARGUMENT_INDIRECT_READ: u32 = 6;
/// Fills no parameter: the kernel may write buffer `number` through a stored pointer.
pub const KFD_ARGUMENT_INDIRECT_WRITE: u32 = 7;
/// All parameters as the kernel reads them: `number` bytes at `data`. It stands first, and only
/// indirect arguments follow. It is for code whose metadata lists no parameters.
pub const KFD_ARGUMENT_PACKED: u32 = 8;
/// A pointer to a signal's 64-bit value: `number` is its id. A kernel's change raises no
/// interrupt, so a waiter on the host may take 100 ms to see it.
pub const KFD_ARGUMENT_SIGNAL: u32 = 9;

/// One element of an argument list, which is a plain array. The call that takes it copies it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct kfd_argument {
    /// A `KFD_ARGUMENT_` constant, which says what the other fields hold.
    pub kind: u32,
    /// A size, an id or an address.
    pub number: u64,
    /// The bytes of a value.
    pub data: *const c_void,
}

pub(crate) enum Argument<'a> {
    Value(&'a [u8]),
    Read(Buffer<u8>),
    Write(Buffer<u8>),
    Address(GpuAddr),
    Lds(Lds),
    IndirectRead(Buffer<u8>),
    IndirectWrite(Buffer<u8>),
    Packed(&'a [u8]),
    Signal(Arc<Signal>),
}

/// Far above any kernel's arguments. A larger size is a mistake, and is refused before it is read.
const MAX_VALUE_BYTES: u64 = 1 << 20;

impl kfd_argument {
    /// `parameter` is the one that it fills, unless it is indirect.
    ///
    /// # Safety
    ///
    /// If its kind has `data`, that has `number` bytes.
    pub(crate) unsafe fn read(
        &self,
        parameter: usize,
        used: &mut Borrowed,
    ) -> Result<Argument<'_>> {
        let Self { kind, number, data } = *self;
        let too_many =
            |limit| invalid(format!("{number} bytes are more than the limit of {limit}"));
        let mut buffer = |parameter| kfd_buffer { id: number }.get()?.borrow(used, parameter);
        let bytes = || match number {
            // SAFETY: the caller's promise.
            ..=MAX_VALUE_BYTES => unsafe { array(data.cast(), number as usize, "data") },
            _ => Err(too_many(MAX_VALUE_BYTES)),
        };
        Ok(match kind {
            KFD_ARGUMENT_VALUE => Argument::Value(bytes()?),
            KFD_ARGUMENT_READ => Argument::Read(buffer(Some(parameter))?),
            KFD_ARGUMENT_WRITE => Argument::Write(buffer(Some(parameter))?),
            KFD_ARGUMENT_ADDRESS => Argument::Address(GpuAddr::new(number)),
            KFD_ARGUMENT_LDS => {
                Argument::Lds(Lds(number.try_into().map_err(|_| too_many(u32::MAX.into()))?))
            }
            KFD_ARGUMENT_INDIRECT_READ => Argument::IndirectRead(buffer(None)?),
            KFD_ARGUMENT_INDIRECT_WRITE => Argument::IndirectWrite(buffer(None)?),
            KFD_ARGUMENT_PACKED => Argument::Packed(bytes()?),
            KFD_ARGUMENT_SIGNAL => Argument::Signal(kfd_signal { id: number }.get()?),
            _ => return Err(invalid(format!("{kind} is not a KFD_ARGUMENT_ kind"))),
        })
    }
}

/// Calls `launch` with the arguments in `list`, which is empty before and after: it is kept only
/// for its capacity.
///
/// # Safety
///
/// `arguments` has `count` elements, each as [`kfd_argument::read`] asks.
pub(crate) unsafe fn with_arguments<R>(
    list: &mut ArgumentList,
    arguments: *const kfd_argument,
    count: usize,
    used: &mut Borrowed,
    launch: impl FnOnce(&ArgumentList) -> kfd::Result<R>,
) -> Result<R> {
    // SAFETY: the caller's promise.
    let arguments = unsafe { array(arguments, count, "arguments") }?;
    let filled = arguments.iter().enumerate().try_for_each(|(index, argument)| {
        // SAFETY: the caller's promise.
        unsafe { argument.read(list.len(), used) }
            .and_then(|argument| push(list, index, argument))
            .map_err(|Failure(status, why)| Failure(status, format!("argument {index}: {why}")))
    });
    let launched = filled.and_then(|()| Ok(launch(list)?));
    list.clear();
    launched
}

fn push(list: &mut ArgumentList, index: usize, argument: Argument<'_>) -> Result {
    match argument {
        Argument::Value(bytes) => list.push_bytes(bytes),
        Argument::Read(buffer) => list.push(&buffer),
        Argument::Write(mut buffer) => list.push(&mut buffer),
        Argument::Address(address) => list.push(address),
        Argument::Lds(lds) => list.push(lds),
        Argument::Signal(signal) => list.push(&*signal),
        Argument::IndirectRead(buffer) => list.push(Indirect(&buffer)),
        Argument::IndirectWrite(mut buffer) => list.push(Indirect(&mut buffer)),
        Argument::Packed(bytes) if index == 0 => {
            *list = ArgumentList::from_bytes(bytes);
            list
        }
        Argument::Packed(_) => return Err(invalid("KFD_ARGUMENT_PACKED must stand first".into())),
    };
    Ok(())
}
