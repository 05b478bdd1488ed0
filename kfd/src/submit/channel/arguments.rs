//! Memory for the arguments of launches in flight.

use super::Channel;
use crate::driver::mapped::Mapped;
use crate::driver::object::Object;
use crate::error::{Result, error};

/// The ring is reused a chunk at a time, so that a launch needs no bookkeeping of its own.
const CHUNKS: usize = 8;

pub(super) struct ArgumentRing {
    next: Mapped,
    /// Of the present chunk.
    end: Mapped,
    chunk: usize,
    /// The last submission that may use each chunk.
    used_until: [u64; CHUNKS],
    start: Mapped,
    chunk_bytes: usize,
    _memory: Option<Object>,
}

impl ArgumentRing {
    pub(super) fn new(memory: Object) -> Self {
        let (start, chunk_bytes) = (memory.start(), memory.bytes() / CHUNKS);
        Self {
            next: start,
            end: start.add(chunk_bytes),
            start,
            chunk_bytes,
            _memory: Some(memory),
            ..Self::none()
        }
    }

    /// For a queue that launches nothing.
    pub(super) fn none() -> Self {
        let start = Mapped::DANGLING;
        Self {
            next: start,
            end: start,
            chunk: 0,
            used_until: [0; CHUNKS],
            start,
            chunk_bytes: 0,
            _memory: None,
        }
    }
}

impl Channel {
    /// A slot for the next submission, which must be [ready](Self::ready). `bytes` is a multiple of 64.
    #[inline(always)]
    pub(crate) fn take_slot(&mut self, bytes: usize) -> Result<Mapped> {
        if self.arguments.next.addr() + bytes as u64 > self.arguments.end.addr() {
            self.next_chunk(bytes)?;
        }
        let slot = self.arguments.next;
        self.arguments.next = slot.add(bytes);
        Ok(slot)
    }

    #[cold]
    fn next_chunk(&mut self, bytes: usize) -> Result<()> {
        let ArgumentRing { chunk, chunk_bytes, .. } = self.arguments;
        if bytes > chunk_bytes {
            return Err(error!(
                Arguments,
                "the launch needs {bytes} bytes of arguments, but this queue allows \
                 {chunk_bytes}; raise QueueOptions::argument_bytes"
            ));
        }
        self.arguments.used_until[chunk] = self.timeline().submitted();
        let chunk = (chunk + 1) % CHUNKS;
        let used_until = self.arguments.used_until[chunk];
        if used_until > self.last {
            self.flush()?;
            self.ready()?;
        }
        self.wait_until(used_until, "argument memory")?;
        let ring = &mut self.arguments;
        (ring.next, ring.chunk) = (ring.start.add(chunk * chunk_bytes), chunk);
        ring.end = ring.next.add(chunk_bytes);
        Ok(())
    }
}
