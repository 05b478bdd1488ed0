//! Huge pages for buffers that are written from end to end, since Linux takes far longer to hand
//! out small ones than to fill them.
//!
//! Most systems give a memfd none unasked, and a buffer that is written here and there is better off so.

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;
use std::sync::Mutex;

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::sync::lock;

const HUGE_PAGE: u64 = 2 << 20;

/// Shorter writes are not a copy engine's.
pub(super) const MIN_STREAMED_BYTES: usize = 16 << 10;

/// From Linux's `mman-common.h`. The `libc` crate has it only for glibc.
const MADV_COLLAPSE: i32 = 25;

/// Maps `len` bytes of `file` where its huge pages are aligned, if it has room for some.
pub(super) fn map(file: &OwnedFd, offset: u64, len: usize) -> rustix::io::Result<*mut c_void> {
    let (protection, slack) = (ProtFlags::READ | ProtFlags::WRITE, HUGE_PAGE as usize);
    // SAFETY: the first mapping is new, and the others replace or unmap only parts of it.
    unsafe {
        if len < 2 * slack {
            return mmap(null_mut(), len, protection, MapFlags::SHARED, file, offset);
        }
        let room = mmap_anonymous(null_mut(), len + slack, ProtFlags::empty(), MapFlags::PRIVATE)?;
        let before = (offset as usize).wrapping_sub(room.addr()) % slack;
        let (start, flags) = (room.byte_add(before), MapFlags::SHARED | MapFlags::FIXED);
        let mapped = mmap(start, len, protection, flags, file, offset);
        // What fails to go, as an empty range does, only takes up addresses.
        let kept = if mapped.is_ok() { len } else { 0 };
        let _ = munmap(room, before);
        let _ = munmap(start.byte_add(kept), len + slack - before - kept);
        mapped
    }
}

/// Asks for one huge page at `start`, which has been written. A refusal only costs time.
pub(super) fn collapse(start: *mut u8) {
    // SAFETY: the advice changes no contents and no mapping.
    unsafe { libc::madvise(start.cast(), HUGE_PAGE as usize, MADV_COLLAPSE) };
}

/// The long writes to a buffer, by offsets in its file.
#[derive(Debug, Default)]
pub(super) struct Stream(Mutex<Progress>);

#[derive(Debug, Default)]
struct Progress {
    /// The latest writes that have followed on from each other.
    run: Range<u64>,
    /// The end of the last page that was due.
    collapsed_to: u64,
}

impl Stream {
    /// The huge page before `end` that a write has begun, if it is likely to be filled. Half as much
    /// must lead up to it, so a buffer takes at most three times what was written.
    pub(super) fn page_due(&self, write: Range<u64>, end: u64) -> Option<Range<u64>> {
        let Progress { run, collapsed_to } = &mut *lock(&self.0);
        *run = if run.end == write.start { run.start } else { write.start }..write.end;
        let start = write.start.next_multiple_of(HUGE_PAGE);
        let is_due = start < write.end
            && start - run.start >= HUGE_PAGE / 2
            && (*collapsed_to..=end.checked_sub(HUGE_PAGE)?).contains(&start);
        is_due.then(|| {
            *collapsed_to = start + HUGE_PAGE;
            start..*collapsed_to
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// The MiB at which pages are due, for writes of 64 KiB `pitch` apart.
    fn due(stream: &Stream, buffer: Range<u64>, pitch: usize) -> Vec<u64> {
        let writes = buffer.clone().step_by(pitch).map(|start| start..start + (64 << 10));
        writes.filter_map(|write| Some(stream.page_due(write, buffer.end)?.start / MIB)).collect()
    }

    #[test]
    fn only_whole_pages_ahead_of_an_unbroken_stream_are_due_and_only_once() {
        let (stream, buffer) = (Stream::default(), 3 * MIB / 2..9 * MIB);
        assert_eq!(due(&stream, buffer.clone(), 128 << 10), [0; 0]);
        assert_eq!(due(&stream, buffer.clone(), 64 << 10), [4, 6]);
        assert_eq!(due(&stream, buffer, 64 << 10), [0; 0]);
    }
}
