//! C's `FILE` on top of a [`File`]: read-ahead, push-back, and the two indicators.

use alloc::{boxed::Box, collections::VecDeque, vec::Vec};

use crate::fs::{Errno, File, SeekFrom};

const LEAST_READ: usize = 4 << 10;
const MOST_READ: usize = 64 << 10;
const MOST_PUSHED_BACK: usize = 4 << 10;

pub(crate) struct Stream {
    pub(crate) file: Box<dyn File>,
    /// Bytes that the program has yet to read, and that lie before the file's own position.
    unread: VecDeque<u8>,
    pub(crate) at_end: bool,
    pub(crate) failed: bool,
}

/// How far one step of a read got.
pub(crate) enum Progress {
    Partial,
    WouldBlock,
    Finished,
}

impl Stream {
    pub(crate) fn new(file: Box<dyn File>) -> Self {
        Self { file, unread: VecDeque::new(), at_end: false, failed: false }
    }

    /// Appends a bounded piece to `data`, until that holds `wanted` bytes or ends in `delimiter`.
    pub(crate) fn read_some(
        &mut self,
        data: &mut Vec<u8>,
        wanted: usize,
        delimiter: Option<u8>,
    ) -> Progress {
        let missing = wanted - data.len();
        if missing == 0 || (self.unread.is_empty() && self.at_end) {
            return Progress::Finished;
        }
        if self.unread.is_empty() {
            let mut piece = alloc::vec![0; missing.clamp(LEAST_READ, MOST_READ)];
            match self.file.read(&mut piece) {
                Ok(count) => {
                    self.at_end = count == 0;
                    piece.truncate(count);
                    self.unread = piece.into();
                }
                Err(Errno::EAGAIN) => return Progress::WouldBlock,
                Err(_) => {
                    self.failed = true;
                    return Progress::Finished;
                }
            }
        }
        let available = missing.min(self.unread.len());
        let found = delimiter
            .and_then(|end| self.unread.iter().take(available).position(|&byte| byte == end));
        data.extend(self.unread.drain(..found.map_or(available, |index| index + 1)));
        if found.is_some() { Progress::Finished } else { Progress::Partial }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<usize, Errno> {
        self.give_back_unread();
        let mut written = 0;
        while written < bytes.len() {
            match self.file.write(&bytes[written..]) {
                Ok(count @ 1..) => written += count,
                stopped => {
                    self.failed = true;
                    let errno = stopped.err().unwrap_or(Errno::EIO);
                    return if written == 0 { Err(errno) } else { Ok(written) };
                }
            }
        }
        Ok(written)
    }

    /// Moves the file's position back to the program's. A pipe keeps its read-ahead.
    pub(crate) fn give_back_unread(&mut self) {
        let back = SeekFrom::Current(-(self.unread.len() as i64));
        if !self.unread.is_empty() && self.file.seek(back) != Err(Errno::ESPIPE) {
            self.unread.clear();
        }
    }

    pub(crate) fn push_back(&mut self, byte: u8) -> bool {
        let fits = self.unread.len() < MOST_READ + MOST_PUSHED_BACK;
        if fits {
            self.unread.push_front(byte);
            self.at_end = false;
        }
        fits
    }

    pub(crate) fn seek(&mut self, to: SeekFrom) -> Result<u64, Errno> {
        let position = self.file.seek(match to {
            SeekFrom::Current(by) => SeekFrom::Current(by.saturating_sub(self.unread.len() as i64)),
            absolute => absolute,
        })?;
        self.unread.clear();
        self.at_end = false;
        Ok(position)
    }

    pub(crate) fn position(&mut self) -> Result<u64, Errno> {
        let ahead = self.file.seek(SeekFrom::Current(0))?;
        ahead.checked_sub(self.unread.len() as u64).ok_or(Errno::EINVAL)
    }
}
