//! The host's end of `shim.c`, whose `struct mailbox` and `enum call` this mirrors.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};
use core::time::Duration;

use crate::fs::{Access, Errno, OpenOptions, SeekFrom, Stat};
use crate::{Host, memory};

const DATA_BYTES: usize = 64 << 10;

// Word offsets.
pub(crate) const REQUESTS: usize = 0;
const REPLIES: usize = 1;
pub(crate) const CALL: usize = 2;
pub(crate) const LENGTH: usize = 3;
pub(crate) const ARGUMENTS: usize = 4;
const RESULT: usize = 10;
pub(crate) const DATA: usize = 12;
pub(super) const WORDS: usize = DATA + DATA_BYTES / 4;

const OPEN: u32 = 1;
const CLOSE: u32 = 2;
const READ: u32 = 3;
const WRITE: u32 = 4;
const LSEEK: u32 = 5;
const STAT: u32 = 6;
const FSTAT: u32 = 7;
const ISATTY: u32 = 8;
const UNLINK: u32 = 9;
const RENAME: u32 = 10;
const MKDIR: u32 = 11;
const RMDIR: u32 = 12;
const REMOVE: u32 = 13;
const TIME_OF_DAY: u32 = 14;
const RUNNING_TIME: u32 = 15;

pub(super) struct Mailbox<'m> {
    words: &'m [AtomicU32],
    answered: u32,
    started: Duration,
}

impl<'m> Mailbox<'m> {
    pub(super) fn new(words: &'m [AtomicU32], host: &Host) -> Self {
        Self { words, answered: 0, started: now(host).unwrap_or_default() }
    }

    /// Answers the request that waits, and says whether it did.
    pub(super) fn answer(&mut self, host: &mut Host) -> bool {
        let request = self.words[REQUESTS].load(Ordering::Acquire);
        if request == self.answered {
            return false;
        }
        let result = match self.perform(host) {
            Ok(value) => value,
            Err(Errno::EAGAIN) => return false,
            Err(errno) => (-i64::from(super::errno::to_newlib(errno))).cast_unsigned(),
        };
        memory::write_u64(&self.words[RESULT..], result);
        self.answered = request;
        self.words[REPLIES].store(request, Ordering::Release);
        true
    }

    fn perform(&self, host: &mut Host) -> Result<u64, Errno> {
        let [first, second, third] =
            core::array::from_fn(|index| memory::read_u64(&self.words[ARGUMENTS + 2 * index..]));
        let fd = usize::try_from(first).unwrap_or(usize::MAX);
        let mut data = buffer(self.words[LENGTH].load(Ordering::Relaxed).into())?;
        memory::read_bytes(&self.words[DATA..], &mut data);
        let done = |()| 0;
        match self.words[CALL].load(Ordering::Relaxed) {
            OPEN => Ok(host.open(&data, open_options(first, second)?, 0)? as u64),
            CLOSE => host.close(fd).map(done),
            READ => {
                let mut data = buffer(second)?;
                let count = host.stream(fd)?.file.read(&mut data)?;
                data.truncate(count);
                memory::write_bytes(&self.words[DATA..], &data);
                Ok(data.len() as u64)
            }
            WRITE => Ok(host.write(fd, &data)? as u64),
            LSEEK => host.stream(fd)?.seek(SeekFrom::from_whence(second as i64, third as i32)?),
            STAT => Ok(self.reply_stat(host.files.stat(&data)?)),
            FSTAT => Ok(self.reply_stat(host.stream(fd)?.file.stat()?)),
            ISATTY => host.stream(fd)?.file.is_terminal().then_some(1).ok_or(Errno::ENOTTY),
            UNLINK => host.files.unlink(&data).map(done),
            RENAME => {
                let split = usize::try_from(first).ok().and_then(|at| data.split_at_checked(at));
                let (from, to) = split.ok_or(Errno::EINVAL)?;
                host.files.rename(from, to).map(done)
            }
            MKDIR => host.files.mkdir(&data, first as u32).map(done),
            RMDIR => host.files.rmdir(&data).map(done),
            REMOVE => host.files.remove(&data).map(done),
            TIME_OF_DAY => Ok(self.reply_time(now(host)?)),
            RUNNING_TIME => Ok(now(host)?.saturating_sub(self.started).as_millis() as u64),
            _ => Err(Errno::ENOSYS),
        }
    }

    fn reply_stat(&self, stat: Stat) -> u64 {
        let (seconds, nanoseconds) = (stat.modified.as_secs(), stat.modified.subsec_nanos().into());
        self.reply(&[stat.mode.into(), stat.size, stat.links, stat.inode, seconds, nanoseconds])
    }

    fn reply_time(&self, time: Duration) -> u64 {
        self.reply(&[time.as_secs(), time.subsec_micros().into()])
    }

    fn reply(&self, values: &[u64]) -> u64 {
        for (pair, &value) in self.words[DATA..].chunks(2).zip(values) {
            memory::write_u64(pair, value);
        }
        0
    }
}

fn now(host: &Host) -> Result<Duration, Errno> {
    host.clock.as_ref().map(|clock| clock()).ok_or(Errno::ENOSYS)
}

fn buffer(length: u64) -> Result<Vec<u8>, Errno> {
    if length > DATA_BYTES as u64 {
        Err(Errno::EINVAL)
    } else {
        Ok(alloc::vec![0; length as usize])
    }
}

/// Reads the flags as newlib's `sys/_default_fcntl.h` numbers them.
fn open_options(flags: u64, permissions: u64) -> Result<OpenOptions, Errno> {
    let access = [Access::Read, Access::Write, Access::ReadWrite];
    Ok(OpenOptions {
        access: *access.get((flags & 3) as usize).ok_or(Errno::EINVAL)?,
        append: flags & 0x8 != 0,
        create: flags & 0x200 != 0,
        truncate: flags & 0x400 != 0,
        exclusive: flags & 0x800 != 0,
        permissions: permissions as u32,
    })
}
