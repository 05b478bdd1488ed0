//! One queue's printf buffer.
//!
//! Before a launch, the queue stores which formats it uses. Afterwards, if the buffer is not
//! empty, the queue asks the host to print it, and waits.

use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_abi::GpuAddr;
use kfd_hostcall::rocm::{Formats, PrintfBuffer};
use zerocopy::IntoBytes;

use crate::driver::connection::PAGE;
use crate::driver::memory_kind::Memory;
use crate::driver::object::Object;
use crate::engine::command::{Command, HAND_OVER_DWORDS, HandOver};
use crate::engine::{CALL_DWORDS, Encoder};
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::rank::Rank;
use crate::sync::services::Service;
use crate::sync::timeline::Timeline;

/// As in AMD's runtime (CLR, `printfBufferSize_`).
const BUFFER_BYTES: usize = 4 << 20;

// Offsets in the control page.
const REQUEST: usize = 0;
const FORMATS: usize = 64;
const BARRIER: usize = 128;
const STREAM: usize = 256;

pub(crate) struct Prints {
    /// Those of every code object that the queue has launched. They outlive their code.
    formats: Mutex<Vec<Arc<Formats>>>,
    buffer: Object,
    control: Object,
    /// What must follow each launch in an indirect buffer.
    pub(crate) hand_over: [u32; HAND_OVER_DWORDS],
    /// The same, in a ring.
    pub(crate) call: [u32; CALL_DWORDS],
    timeline: Arc<Timeline>,
    gpu: GpuAllocator,
}

impl Prints {
    pub(crate) fn new(
        gpu: &GpuAllocator,
        timeline: &Arc<Timeline>,
        encoder: &Encoder,
    ) -> Result<Arc<Self>> {
        let buffer = gpu.object(BUFFER_BYTES, Memory::MAILBOX)?;
        let control = gpu.object(PAGE, Memory::COMMANDS)?;
        let at = |offset: usize| control.address().wrapping_add(offset as u64);
        let (flag, event) = (buffer.address(), gpu.waiter().driver.alarm());
        let words = HandOver { flag, request: at(REQUEST), barrier: at(BARRIER), event };
        let hand_over = encoder.pm4()?.hand_over(&words)?;
        // SAFETY: the packets fit in the page, which nobody else has yet.
        unsafe { control.start().add(STREAM).write(hand_over.as_bytes()) };
        let mut call = [0; CALL_DWORDS];
        let out = &mut kfd_abi::packet::Cursor::new(&mut call);
        encoder.pm4()?.call(out, at(STREAM), HAND_OVER_DWORDS)?;

        let (formats, timeline) = (Mutex::new(Rank::Server, Vec::new()), timeline.clone());
        let prints = Self { formats, buffer, control, hand_over, call, timeline, gpu: gpu.clone() };
        prints.view().map_err(|cause| error!(Invalid, "{cause}"))?.prepare();
        Ok(gpu.waiter().services.add(gpu.os(), prints))
    }

    pub(crate) fn address(&self) -> GpuAddr {
        self.buffer.address()
    }

    /// Gives `emit` the command that must precede a launch of code with these formats.
    pub(crate) fn announce(
        &self,
        formats: &Arc<Formats>,
        emit: &mut dyn FnMut(Command<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut known = self.formats.lock(self.gpu.os());
        let index = known.iter().position(|it| it == formats).unwrap_or_else(|| {
            known.push(formats.clone());
            known.len() - 1
        });
        drop(known);
        emit(Command::Write(self.control.address().wrapping_add(FORMATS as u64), &[index as u32]))
    }

    fn view(&self) -> Result<PrintfBuffer<'_>, kfd_hostcall::Error> {
        let (start, dwords) = (self.buffer.start().as_ptr(), BUFFER_BYTES / size_of::<u32>());
        // SAFETY: the buffer is aligned, mapped while `self` lives, and only ever seen as atomics.
        PrintfBuffer::new(unsafe { core::slice::from_raw_parts(start, dwords) })
    }

    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: every offset is aligned and inside the page, which lives as long as `self`.
        unsafe { self.control.start().add(offset).atomic_u32() }
    }

    fn drain(&self) -> Result<(), kfd_hostcall::Error> {
        let (os, services) = (self.gpu.os(), &self.gpu.waiter().services);
        let (known, none) = (self.formats.lock(os), Arc::default());
        let formats = known.get(self.word(FORMATS).load(Acquire) as usize).unwrap_or(&none);
        self.view()?.drain(formats, &mut |stream, text| services.print(os, stream, text))
    }
}

impl Service for Prints {
    fn poll(&self) {
        self.salvage();
        if self.word(REQUEST).load(Acquire) != 0 {
            if let Err(cause) = self.drain() {
                self.gpu.waiter().faults.refuse_call(&self.timeline, cause.to_string());
            }
            self.word(REQUEST).store(0, Release);
        }
    }

    fn salvage(&self) {
        if self.timeline.is_broken() {
            // A wave may have been stopped in the middle of a record.
            let _ = self.drain();
        }
    }
}

impl Drop for Prints {
    fn drop(&mut self) {
        if super::ARE_BUILT && self.gpu.connection().fork_word.is_ours() {
            self.salvage();
        }
    }
}
