//! An `Os` that has files in memory, and nothing else.

use std::sync::Mutex;
use std::time::Duration;

use kfd_hal::{Errno, Fd, OpenMode, Os, StateSlot};

/// As sysfs does, a read may give less than fits.
const LONGEST_READ: usize = 500;

#[derive(Debug)]
pub(super) struct Tree<'a> {
    files: Vec<(String, &'a [u8])>,
    /// What is left to read, by descriptor.
    open: Mutex<Vec<Option<&'a [u8]>>>,
    state: StateSlot,
}

impl<'a> Tree<'a> {
    pub(super) const ROOT: &'static str = "topology";

    pub(super) fn new(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> Self {
        let files = files.map(|(path, text)| (format!("{}/{path}", Self::ROOT), text)).collect();
        Self { files, open: Mutex::default(), state: StateSlot::new() }
    }

    pub(super) fn open_files(&self) -> usize {
        self.open.lock().unwrap().iter().flatten().count()
    }
}

// SAFETY: it maps no memory and carries out no ioctl, and `state` is always the same slot.
unsafe impl Os for Tree<'_> {
    fn open(&self, path: &str, _: OpenMode) -> Result<Fd, Errno> {
        let (_, text) = self.files.iter().find(|(name, _)| name == path).ok_or(Errno::ENOENT)?;
        let mut open = self.open.lock().unwrap();
        open.push(Some(text));
        // SAFETY: the number is new, and means something to this `Os` alone.
        Ok(unsafe { Fd::from_raw(open.len() as i32 - 1) })
    }

    fn read(&self, fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno> {
        let mut open = self.open.lock().unwrap();
        let rest = open[fd.raw() as usize].as_mut().expect("a read after close");
        let count = rest.len().min(buffer.len()).min(LONGEST_READ);
        buffer[..count].copy_from_slice(rest.split_off(..count).unwrap());
        Ok(count)
    }

    unsafe fn close(&self, fd: Fd) {
        self.open.lock().unwrap()[fd.raw() as usize].take().expect("a second close");
    }

    fn read_dir(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno> {
        let mut result = Err(Errno::ENOENT);
        for (name, _) in &self.files {
            if let Some(rest) = name.strip_prefix(path).and_then(|rest| rest.strip_prefix('/')) {
                each(rest.split_once('/').map_or(rest, |(entry, _)| entry));
                result = Ok(());
            }
        }
        result
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn state(&self) -> &StateSlot {
        &self.state
    }
}
