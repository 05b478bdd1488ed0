//! Memory for the arguments of launches in flight.

use super::channel::Channel;
use crate::driver::mapped::Mapped;
use crate::driver::object::Object;
use crate::error::{Result, error};

/// The ring is reused a chunk at a time, so that a launch needs no bookkeeping of its own.
const CHUNKS: usize = 8;

pub(crate) struct ArgumentRing {
    next: Mapped,
    /// Bytes from `next` to the end of the present chunk.
    left: usize,
    chunk: usize,
    /// The last submission that may use each chunk.
    used_until: [u64; CHUNKS],
    start: Mapped,
    chunk_bytes: usize,
    _memory: Option<Object>,
}

impl ArgumentRing {
    pub(crate) fn new(memory: Object) -> Self {
        let (start, chunk_bytes) = (memory.start(), memory.bytes() / CHUNKS);
        Self {
            next: start,
            left: chunk_bytes,
            start,
            chunk_bytes,
            _memory: Some(memory),
            ..Self::none()
        }
    }

    /// For a queue that launches nothing.
    pub(crate) fn none() -> Self {
        let start = Mapped::DANGLING;
        Self {
            next: start,
            left: 0,
            chunk: 0,
            used_until: [0; CHUNKS],
            start,
            chunk_bytes: 0,
            _memory: None,
        }
    }

    /// A slot for the channel's next submission. `bytes` is a multiple of 64.
    #[inline(always)]
    pub(crate) fn take(&mut self, bytes: usize, channel: &Channel) -> Result<Mapped> {
        if bytes > self.left {
            self.next_chunk(bytes, channel)?;
        }
        let slot = self.next;
        (self.next, self.left) = (slot.add(bytes), self.left - bytes);
        Ok(slot)
    }

    #[cold]
    fn next_chunk(&mut self, bytes: usize, channel: &Channel) -> Result<()> {
        let chunk_bytes = self.chunk_bytes;
        if bytes > chunk_bytes {
            return Err(error!(
                Arguments,
                "the launch needs {bytes} bytes of arguments, but this queue allows \
                 {chunk_bytes}; raise QueueOptions::argument_bytes"
            ));
        }
        self.used_until[self.chunk] = channel.last();
        let chunk = (self.chunk + 1) % CHUNKS;
        channel.wait_until(self.used_until[chunk], "argument memory")?;
        self.next = self.start.add(chunk * chunk_bytes);
        (self.chunk, self.left) = (chunk, chunk_bytes);
        Ok(())
    }
}
