//! One type for each packet. Selectors and flags stay in their generated dwords, so that every bit
//! can be read and set; addresses and values that span dwords are joined.

mod cache;
mod flow;
mod memory;
mod scheduler;
mod state;
mod wait;

use kfd_abi::GpuAddr;
use kfd_abi::packet::{EncodeError, Field, Value};

pub use cache::{AcquireMem, Caches, EventWrite, ReleaseEvent, ReleaseMem};
pub use flow::{CondExec, IndirectBuffer, Nop, Other, PredExec};
pub use memory::{AtomicMem, CopyData, DmaData, WriteData};
pub use scheduler::{InvalidateTlbs, MapQueues, QueryStatus, RunList, SetResources, UnmapQueues};
pub use state::{DispatchDirect, SetShReg, SetUconfigReg};
pub use wait::{CondWrite, WaitRegMem};

/// The low and high dwords of a value.
#[inline]
pub(crate) const fn split(value: u64) -> (u32, u32) {
    (value as u32, (value >> 32) as u32)
}

const fn join(lo: u32, hi: u32) -> u64 {
    (hi as u64) << 32 | lo as u64
}

/// What a pair of dwords holds, as its packet's selector says.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    /// An address with this alignment.
    Memory(u32),
    /// A register's dword address, in this field of the low dword.
    Register(&'static Field),
    Data,
}

impl Operand {
    #[inline]
    fn split(self, what: &'static str, value: u64) -> Result<(u32, u32), EncodeError> {
        match self {
            Self::Memory(alignment) => EncodeError::aligned(what, value, alignment).map(split),
            Self::Register(field) => Ok((field.put(0, value)?, 0)),
            Self::Data => Ok(split(value)),
        }
    }

    /// The nearest value that [`split`](Self::split) takes.
    #[cfg(feature = "arbitrary")]
    pub(crate) fn fit(self, value: GpuAddr) -> GpuAddr {
        GpuAddr::new(match self {
            Self::Memory(alignment) => value.get() & !u64::from(alignment - 1),
            Self::Register(field) => value.get() & u64::from(field.max()),
            Self::Data => value.get(),
        })
    }

    fn value(self, value: u64) -> Value<'static> {
        match (self, u32::try_from(value)) {
            (Self::Memory(_), _) => Value::Address(GpuAddr::new(value)),
            (Self::Register(_), Ok(register)) => Value::Register(register),
            _ => Value::Bits(value),
        }
    }
}

fn not_empty(what: &'static str, payload: &[u32], fixed_dwords: usize) -> Result<(), EncodeError> {
    let max = crate::header::MAX_DWORDS - fixed_dwords;
    EncodeError::within(what, payload.len() as u64, 1, max as u32).map(drop)
}
