//! Checks the operands of everything but a launch, for queues and batches alike.

use core::sync::atomic::Ordering::SeqCst;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use zerocopy::IntoBytes;

use super::activities;
use super::channel::{Channel, End};
use super::signal::{SignalState, is_wide};
use crate::driver::mapped::Mapped;
use crate::engine::Encoder;
use crate::engine::aql::Work;
use crate::engine::blit::BlitArguments;
use crate::engine::command::{
    Atomic, Command, Condition, MAX_COMMAND_DWORDS, MAX_TRANSFER_BYTES, MAX_WRITE_DWORDS,
    SignalUpdate,
};
use crate::error::{Result, error};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::sync::uses::Access;

/// Each four bytes of an element that does not repeat cost one command.
const MAX_FILL_ELEMENT_BYTES: usize = 1024;

/// The least argument memory that can be taken.
pub(super) const SLOT_BYTES: usize = 64;

/// Where checked commands go.
pub(crate) trait Sink {
    fn gpu(&self) -> &GpuAllocator;

    fn encoder(&self) -> &Encoder;

    /// [`SLOT_BYTES`] of argument memory for the next command.
    fn slot(&mut self) -> Result<Mapped>;

    /// Takes a command with the memory that it uses.
    fn push(&mut self, command: Command<'_>, uses: &[(&Region, Access)]) -> Result<()>;
}

/// Each command is a submission of its own.
impl Sink for Channel {
    fn gpu(&self) -> &GpuAllocator {
        &self.user.gpu
    }

    fn encoder(&self) -> &Encoder {
        Channel::encoder(self)
    }

    fn slot(&mut self) -> Result<Mapped> {
        self.ready()?;
        self.take_slot(SLOT_BYTES)
    }

    fn push(&mut self, command: Command<'_>, uses: &[(&Region, Access)]) -> Result<()> {
        self.ready()?;
        self.described(|| activities::command(command, uses), |it| it.submit_command(command, uses))
    }
}

impl Channel {
    pub(super) fn submit_command(
        &mut self,
        command: Command<'_>,
        mut uses: &[(&Region, Access)],
    ) -> Result<()> {
        if let Some(dispatch) = self.encoder().dispatch_for(command) {
            let commands = &|_| (Work::Dispatch(&dispatch), true);
            return self.submit_aql(&mut uses, (1, commands), &[], End::Fence).map(drop);
        }
        let mut body = [0; MAX_COMMAND_DWORDS];
        let mut out = Cursor::new(&mut body);
        self.encoder().command(&mut out, command)?;
        let signals = match (command, uses) {
            (Command::Await(..), [(signal, _)]) => core::slice::from_ref(&signal.allocation),
            _ => &[],
        };
        if !command.may_overlap() {
            self.set_overlap(false);
        }
        self.submit_packets(&mut uses, &[out.written()], signals).map(drop)
    }
}

/// Pushes a copy or a fill, or the kernel that does it.
fn transfer(sink: &mut dyn Sink, command: Command<'_>, uses: &[(&Region, Access)]) -> Result<()> {
    let arguments = sink.encoder().blit_for(command);
    blit(sink, arguments, command, uses)
}

/// Pushes the copy kernel if there are arguments for it, and otherwise `command`.
pub(super) fn blit(
    sink: &mut dyn Sink,
    arguments: Option<BlitArguments>,
    command: Command<'_>,
    uses: &[(&Region, Access)],
) -> Result<()> {
    let Some(arguments) = arguments else { return sink.push(command, uses) };
    let slot = sink.slot()?;
    // SAFETY: they are smaller than the slot, which is this command's alone.
    unsafe { slot.write(arguments.as_bytes()) };
    sink.push(arguments.command(GpuAddr::new(slot.addr())), uses)
}

/// Calls `each` with the offset and the bytes of each piece that one command can overwrite.
fn in_pieces(
    to: &Region,
    most: usize,
    each: &mut dyn FnMut(usize, &Region) -> Result<()>,
) -> Result<()> {
    (0..to.bytes)
        .step_by(most)
        .try_for_each(|start| each(start, &to.slice(start..to.bytes.min(start + most), 1)?))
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
    copy_from(sink, to, from.address, Some(from))
}

/// `source` is what holds `from`, unless the same call has just written that.
fn copy_from(
    sink: &mut dyn Sink,
    to: &Region,
    from: GpuAddr,
    source: Option<&Region>,
) -> Result<()> {
    in_pieces(to, MAX_TRANSFER_BYTES, &mut |offset, piece| {
        let (from, bytes) = (from.wrapping_add(offset as u64), piece.bytes as u64);
        let uses = [(piece, Access::Overwrite), (source.unwrap_or(piece), Access::Read)];
        let uses = &uses[..1 + usize::from(source.is_some())];
        transfer(sink, Command::Copy { to: piece.address, from, bytes }, uses)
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
            None => copy_from(sink, &next, to.address, None)?,
        }
        done += bytes;
    }
    Ok(())
}

/// What a fill lays over aligned dwords, which the buffer need not start on.
pub(super) fn pattern(to: &Region, element: &[u8]) -> u32 {
    let mut pattern = 0u32;
    for index in 0..4 {
        pattern.as_mut_bytes()[(to.address.get() as usize + index) % 4] =
            element[index % element.len()];
    }
    pattern
}

/// Repeats the first four bytes of `element`, which is itself repeated if it is shorter.
pub(crate) fn fill_dwords(sink: &mut dyn Sink, to: &Region, element: &[u8]) -> Result<()> {
    let pattern = pattern(to, element);
    in_pieces(to, MAX_TRANSFER_BYTES, &mut |_, piece| {
        let fill = Command::Fill { to: piece.address, pattern, bytes: piece.bytes as u64 };
        transfer(sink, fill, &[(piece, Access::Overwrite)])
    })
}

/// Stores `data`, which is elements of `size` bytes, from element `index` on.
pub(crate) fn write(
    sink: &mut dyn Sink,
    (to, index): (&Region, usize),
    data: &[u8],
    size: usize,
) -> Result<()> {
    let to = to.slice(index..index.saturating_add(data.len() / size), size)?.cast(4, 4)?;
    let mut dwords = [0u32; MAX_WRITE_DWORDS];
    in_pieces(&to, size_of_val(&dwords), &mut |offset, piece| {
        let dwords = &mut dwords[..piece.bytes / 4];
        dwords.as_mut_bytes().copy_from_slice(&data[offset..][..piece.bytes]);
        sink.push(Command::Write(piece.address, dwords), &[(piece, Access::Overwrite)])
    })
}

pub(crate) fn atomic(sink: &mut dyn Sink, on: &Region, index: usize, atomic: Atomic) -> Result<()> {
    let word = &on.element(index, size_of::<u64>())?;
    check_atomics(sink, word)?;
    sink.push(Command::Atomic(word.address, atomic), &[(word, Access::Write)])
}

pub(crate) fn poll(sink: &mut dyn Sink, on: &Region, index: usize, until: Condition) -> Result<()> {
    let word = &on.element(index, size_of::<u32>())?;
    sink.push(Command::Poll(word.address, until), &[(word, Access::Read)])
}

pub(crate) fn timestamp(sink: &mut dyn Sink, to: &Region, index: usize) -> Result<()> {
    let word = &to.element(index, size_of::<u64>())?;
    sink.push(Command::Timestamp(word.address), &[(word, Access::Overwrite)])
}

pub(crate) fn signal(
    sink: &mut dyn Sink,
    signal: &SignalState,
    update: SignalUpdate,
) -> Result<()> {
    let present = signal.word()?.load(SeqCst);
    let (access, reached) = match update {
        SignalUpdate::Set(value) => (Access::Overwrite, value),
        SignalUpdate::Add(amount) => {
            check_atomics(sink, &signal.region)?;
            // Earlier updates may yet raise the value, so a small step down is taken not to wrap.
            let wraps = is_wide(amount.unsigned_abs());
            let sum = present.checked_add_signed(amount);
            (
                Access::Write,
                sum.unwrap_or(if wraps { present.wrapping_add_signed(amount) } else { 0 }),
            )
        }
    };
    signal.check_value(reached)?;
    let command = Command::Signal(signal.region.address, update, &signal.event);
    sink.push(command, &[(&signal.region, access)])?;
    signal.has_wide_update.fetch_or(is_wide(reached), SeqCst);
    Ok(())
}

pub(crate) fn wait_signal(
    sink: &mut dyn Sink,
    signal: &SignalState,
    condition: Condition,
) -> Result<()> {
    let is_narrow = !sink.encoder().compares_64_bits();
    if is_narrow {
        signal.check_narrow_wait()?;
    }
    sink.push(Command::Await(signal.region.address, condition), &[(&signal.region, Access::Read)])?;
    signal.has_narrow_wait.fetch_or(is_narrow, SeqCst);
    Ok(())
}

/// Without PCIe atomics, one on host memory is silently lost.
fn check_atomics(sink: &dyn Sink, on: &Region) -> Result<()> {
    if sink.gpu().node().has_host_atomics() || on.allocation.memory().is_vram() {
        return Ok(());
    }
    Err(error!(
        Unsupported,
        "this GPU's link has no PCIe atomics, so it cannot add to host memory; store a value instead"
    ))
}
