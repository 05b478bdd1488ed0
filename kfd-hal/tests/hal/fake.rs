//! A machine whose files are in a temporary folder and whose driver is a closure.

use std::collections::HashMap;
use std::ffi::c_void;
use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use kfd_abi::Request;
use kfd_hal::{Errno, Fd, Kfd, Linux, OpenMode, Os, Ownership, Readiness, StateSlot, Topology};
use tempfile::TempDir;

type Driver = Box<dyn FnMut(u32, &mut [u8]) -> Result<(), Errno> + Send>;
type OpenHook = Box<dyn Fn(&Fake, &str) + Send + Sync>;

pub(crate) struct Fake {
    root: TempDir,
    driver: Mutex<Driver>,
    state: StateSlot,
    /// Paths that fail to open.
    pub(crate) refusals: HashMap<String, Errno>,
    pub(crate) before_open: Option<OpenHook>,
    pub(crate) owner: Option<Ownership>,
    pub(crate) visible_devices: Option<&'static str>,
    pub(crate) open_files: AtomicI32,
}

impl Fake {
    pub(crate) fn new() -> Self {
        Self::with_driver(|_, _| Err(Errno::ENOTTY))
    }

    pub(crate) fn with_driver(
        driver: impl FnMut(u32, &mut [u8]) -> Result<(), Errno> + Send + 'static,
    ) -> Self {
        Self {
            root: TempDir::new().unwrap(),
            driver: Mutex::new(Box::new(driver)),
            state: StateSlot::new(),
            refusals: HashMap::new(),
            before_open: None,
            owner: None,
            visible_devices: None,
            open_files: AtomicI32::new(0),
        }
    }

    pub(crate) fn real_path(&self, path: &str) -> String {
        format!("{}{path}", self.root.path().display())
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = PathBuf::from(self.real_path(path));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub(crate) fn write_node(&self, path: &str, contents: impl AsRef<[u8]>) {
        self.write(&node_path(path), contents);
    }

    pub(crate) fn kfd(&self) -> Kfd<'_> {
        self.write(Kfd::PATH, "");
        Kfd::open(self).unwrap()
    }
}

pub(crate) fn node_path(path: &str) -> String {
    format!("{}/nodes/{path}", Topology::ROOT)
}

impl fmt::Debug for Fake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

// SAFETY: it maps nothing, and each test's driver touches only what the request points to.
unsafe impl Os for Fake {
    fn open(&self, path: &str, mode: OpenMode) -> Result<Fd, Errno> {
        if let Some(hook) = &self.before_open {
            hook(self, path);
        }
        if let Some(&errno) = self.refusals.get(path) {
            return Err(errno);
        }
        let fd = Linux.open(&self.real_path(path), mode)?;
        self.open_files.fetch_add(1, Ordering::Relaxed);
        Ok(fd)
    }

    /// Short reads, so that no caller can count on getting a file in one.
    fn read(&self, fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno> {
        Linux.read(fd, &mut buffer[..37])
    }

    unsafe fn close(&self, fd: Fd) {
        self.open_files.fetch_sub(1, Ordering::Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { Linux.close(fd) }
    }

    fn read_dir(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno> {
        Linux.read_dir(&self.real_path(path), each)
    }

    fn read_link(&self, path: &str) -> Result<String, Errno> {
        Linux.read_link(&self.real_path(path))
    }

    fn ownership(&self, _: &str) -> Result<Ownership, Errno> {
        self.owner.ok_or(Errno::ENOSYS)
    }

    unsafe fn ioctl(&self, _: Fd, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let size = Request::new(request).size();
        // SAFETY: the argument is as long as its request says, and has no padding.
        let bytes = unsafe { std::slice::from_raw_parts_mut(argument.cast(), size) };
        self.driver.lock().unwrap()(request, bytes)
    }

    fn now(&self) -> Duration {
        Linux.now()
    }

    fn poll(&self, _: Fd, _: Option<Duration>) -> Result<Readiness, Errno> {
        Ok(Readiness::Readable)
    }

    fn env_var(&self, name: &str) -> Option<String> {
        self.visible_devices.filter(|_| name == "ROCR_VISIBLE_DEVICES").map(String::from)
    }

    fn state(&self) -> &StateSlot {
        &self.state
    }
}
