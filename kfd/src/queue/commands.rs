//! Checks the operands of everything but a launch, for queues and batches alike.

use kfd_abi::GpuAddr;
use zerocopy::IntoBytes;

use super::encoder::{Command, Encoder};
use crate::error::error;
use crate::memory::region::Region;
use crate::sync::uses::Access;
use crate::{Condition, Result, Signal, SignalUpdate};

/// Each four bytes of an element that does not repeat cost one command.
const MAX_FILL_ELEMENT_BYTES: usize = 1024;

/// Where checked commands go.
pub(crate) trait Sink {
    fn encoder(&self) -> &Encoder;

    /// Takes a command with the memory that it uses.
    fn push(&mut self, command: &Command<'_>, uses: &[(&Region, Access)]) -> Result<()>;
}

/// The offset and length of each piece of a transfer. Pieces bound the size of a command.
fn pieces(sink: &dyn Sink, bytes: usize) -> impl Iterator<Item = (u64, u64)> + use<> {
    let most = sink.encoder().max_transfer_bytes;
    let starts = (0..bytes).step_by(most);
    starts.map(move |start| (start as u64, (bytes - start).min(most) as u64))
}

pub(crate) fn copy(sink: &mut dyn Sink, to: &Region, from: &Region, size: usize) -> Result<()> {
    if to.bytes != from.bytes {
        let (to, from) = (to.bytes / size, from.bytes / size);
        return Err(error!(
            Invalid,
            "cannot copy {from} elements into a buffer of {to}; slice one of them"
        ));
    }
    if to.overlaps(from) {
        return Err(error!(Invalid, "cannot copy {from:?} onto {to:?}: they overlap"));
    }
    copy_bytes(
        sink,
        to.address,
        from.address,
        to.bytes,
        &[(to, Access::Write), (from, Access::Read)],
    )
}

pub(crate) fn copy_bytes(
    sink: &mut dyn Sink,
    to: GpuAddr,
    from: GpuAddr,
    bytes: usize,
    uses: &[(&Region, Access)],
) -> Result<()> {
    pieces(sink, bytes).try_for_each(|(offset, bytes)| {
        sink.push(
            &Command::Copy { to: to.wrapping_add(offset), from: from.wrapping_add(offset), bytes },
            uses,
        )
    })
}

pub(crate) fn fill(sink: &mut dyn Sink, to: &Region, element: &[u8]) -> Result<()> {
    let size = element.len();
    if (0..size).all(|index| element[index] == element[(index + 4) % size]) {
        return fill_dwords(sink, to, element);
    }
    if size > MAX_FILL_ELEMENT_BYTES {
        return Err(error!(
            Invalid,
            "a fill's element may have {MAX_FILL_ELEMENT_BYTES} bytes, but this has {size}; copy \
             or launch a kernel"
        ));
    }
    // An engine fills with four bytes. So write one element, then keep doubling what is there.
    let mut done = 0;
    while done < to.bytes {
        let bytes = if done < size { (size - done).min(4) } else { done.min(to.bytes - done) };
        let next = to.slice(done..done + bytes, 1)?;
        match element.get(done..done + bytes) {
            Some(part) => fill_dwords(sink, &next, part)?,
            None => copy(sink, &next, &to.slice(..bytes, 1)?, 1)?,
        }
        done += bytes;
    }
    Ok(())
}

/// Repeats the first four bytes of `element`, which is itself repeated if it is shorter.
pub(crate) fn fill_dwords(sink: &mut dyn Sink, to: &Region, element: &[u8]) -> Result<()> {
    // The pattern is laid over aligned dwords, which the buffer need not start on.
    let mut pattern = 0u32;
    for index in 0..4 {
        pattern.as_mut_bytes()[(to.address.get() as usize + index) % 4] =
            element[index % element.len()];
    }
    pieces(sink, to.bytes).try_for_each(|(offset, bytes)| {
        sink.push(
            &Command::Fill { to: to.address.wrapping_add(offset), pattern, bytes },
            &[(to, Access::Write)],
        )
    })
}

pub(crate) fn signal(sink: &mut dyn Sink, signal: &Signal, update: SignalUpdate) -> Result<()> {
    if matches!(update, SignalUpdate::Add(_)) {
        check_atomics(sink, &signal.region)?;
    }
    let command = Command::Signal(signal.region.address, update, &signal.event);
    sink.push(&command, &[(&signal.region, Access::Write)])
}

pub(crate) fn wait_signal(
    sink: &mut dyn Sink,
    signal: &Signal,
    condition: Condition,
) -> Result<()> {
    sink.push(&Command::Await(signal.region.address, condition), &[(&signal.region, Access::Read)])
}

/// Without PCIe atomics, one on host memory is silently lost.
pub(crate) fn check_atomics(sink: &dyn Sink, on: &Region) -> Result<()> {
    if sink.encoder().has_host_atomics || on.allocation.memory().is_vram() {
        return Ok(());
    }
    Err(error!(
        Unsupported,
        "this GPU's link has no PCIe atomics, so it cannot add to host memory; store a value instead"
    ))
}
