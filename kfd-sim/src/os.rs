//! The machine as an operating system. What is not the driver's business goes to the host.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use kfd_hal::{
    Advice, Backing, Errno, Fd, Linux, MemoryTool, OpenMode, Os, Ownership, Placement, Protection,
    Readiness, StateSlot,
};

use crate::driver::machine::Machine;
use crate::driver::{self, File};
use crate::sysfs::{self, Entry};
use crate::{Call, Sim};

/// The id of the group that owns the device nodes.
const RENDER_GROUP: u32 = 992;

impl Sim {
    fn enter(&self, call: Call) -> Result<&Arc<Machine>, Errno> {
        let machine = self.machine()?;
        machine.injector.call(call)?;
        Ok(machine)
    }

    /// For calls that a client makes as it starts to wait: it has probably just rung a doorbell.
    fn enter_waiting(&self, call: Call) -> Result<(), Errno> {
        self.enter(call).map(|machine| machine.gpus.scheduler.host_waits())
    }
}

// SAFETY: mappings and advice are the host's own. Ioctls and the GPUs reach the client's memory
// only at addresses that it passed for the purpose. There is one slot, and one driver behind it.
unsafe impl Os for Sim {
    fn open(&self, path: &str, mode: OpenMode) -> Result<Fd, Errno> {
        let machine = self.enter(Call::Open)?;
        let Some(path) = sysfs::claim(path) else { return Linux.open(path, mode) };
        let raw = match machine.tree().get(&path)? {
            Entry::Kfd => machine.files.open(File::Kfd, b""),
            Entry::Render(gpu) if machine.gpus.devices[*gpu].node.hidden => Err(Errno::EPERM),
            Entry::Render(gpu) => machine.files.open(File::Render(*gpu), b""),
            Entry::Directory | Entry::Link(_) => Err(Errno::EISDIR),
            _ if mode != OpenMode::Read => Err(Errno::EACCES),
            Entry::Text(text) => machine.files.open(File::Text, text.as_bytes()),
            Entry::Hidden => machine.files.open(File::Hidden, b""),
        }?;
        // SAFETY: it is new, and stays open until the caller closes it.
        Ok(unsafe { Fd::from_raw(raw) })
    }

    fn read(&self, fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno> {
        match self.enter(Call::Read)?.files.find(fd.raw()) {
            None | Some((_, File::Text)) => Linux.read(fd, buffer),
            Some((_, File::Hidden)) => Err(Errno::EPERM),
            Some(_) => Err(Errno::EINVAL),
        }
    }

    unsafe fn close(&self, fd: Fd) {
        // SAFETY: the caller gives the descriptor up.
        let close = || unsafe { Linux.close(fd) };
        match self.enter(Call::Close) {
            Ok(machine) => machine.files.close(fd.raw(), close),
            Err(_) => close(),
        }
    }

    fn read_dir(&self, path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno> {
        let machine = self.enter(Call::ReadDir)?;
        match sysfs::claim(path) {
            Some(path) => machine.tree().list(&path, each),
            None => Linux.read_dir(path, each),
        }
    }

    fn read_link(&self, path: &str) -> Result<String, Errno> {
        let machine = self.enter(Call::ReadLink)?;
        let Some(path) = sysfs::claim(path) else { return Linux.read_link(path) };
        match machine.tree().get(&path)? {
            Entry::Link(target) => Ok((*target).to_owned()),
            _ => Err(Errno::EINVAL),
        }
    }

    fn ownership(&self, path: &str) -> Result<Ownership, Errno> {
        let machine = self.enter(Call::Ownership)?;
        let Some(path) = sysfs::claim(path) else { return Linux.ownership(path) };
        let (gid, permissions) = match machine.tree().get(&path)? {
            Entry::Kfd | Entry::Render(_) => (RENDER_GROUP, 0o660),
            Entry::Directory | Entry::Link(_) => (0, 0o755),
            Entry::Text(_) | Entry::Hidden => (0, 0o444),
        };
        Ok(Ownership::new(0, gid, permissions))
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let machine = self.machine()?;
        machine.injector.ioctl(request)?;
        let address = argument.expose_provenance() as u64;
        match machine.files.find(fd.raw()) {
            Some((_, File::Kfd)) => driver::kfd_ioctl(machine, request, address),
            Some((_, File::Render(gpu))) => driver::drm_ioctl(machine, gpu, request, address),
            Some(_) => Err(Errno::ENOTTY),
            None if driver::is_inherited(fd.raw()) => Err(Errno::EBADF),
            // SAFETY: the caller vouches for the request.
            None => unsafe { Linux.ioctl(fd, request, argument) },
        }
    }

    unsafe fn mmap(
        &self,
        placement: Placement,
        len: usize,
        protection: Protection,
        backing: Backing,
    ) -> Result<NonNull<u8>, Errno> {
        let machine = self.enter(Call::Mmap)?;
        // SAFETY: the caller owns whatever the mapping replaces.
        unsafe { driver::mmap(machine, placement, len, protection, backing) }
    }

    unsafe fn munmap(&self, address: NonNull<u8>, len: usize) -> Result<(), Errno> {
        let machine = self.enter(Call::Munmap)?;
        // SAFETY: the caller owns the range.
        unsafe { driver::munmap(machine, address, len) }
    }

    unsafe fn madvise(
        &self,
        address: NonNull<u8>,
        len: usize,
        advice: Advice,
    ) -> Result<(), Errno> {
        self.enter(Call::Madvise)?;
        // SAFETY: the caller owns the range.
        unsafe { Linux.madvise(address, len, advice) }
    }

    fn now(&self) -> Duration {
        let _ = self.enter_waiting(Call::Now);
        Linux.now()
    }

    fn futex_wait(&self, word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let _ = self.enter_waiting(Call::FutexWait);
        Linux.futex_wait(word, expected, timeout);
    }

    fn futex_wake(&self, word: &AtomicU32, count: u32) {
        let _ = self.enter(Call::FutexWake);
        Linux.futex_wake(word, count);
    }

    fn poll(&self, fd: Fd, timeout: Option<Duration>) -> Result<Readiness, Errno> {
        self.enter_waiting(Call::Poll)?;
        Linux.poll(fd, timeout)
    }

    fn env_var(&self, name: &str) -> Option<String> {
        let _ = self.enter(Call::EnvVar);
        Linux.env_var(name)
    }

    fn memory_tool(&self) -> Option<&dyn MemoryTool> {
        Some(self)
    }

    fn state(&self) -> &StateSlot {
        &self.client
    }
}
