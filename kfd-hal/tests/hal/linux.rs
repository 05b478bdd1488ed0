//! `Linux` against the running kernel, judged through the C library and `std`.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use kfd_hal::*;

const PAGE: usize = 4096;

fn anonymous(len: usize, protection: Protection) -> NonNull<u8> {
    // SAFETY: it replaces nothing.
    unsafe { Linux.mmap(Placement::Anywhere, len, protection, Backing::Anonymous) }.unwrap()
}

fn shared(file: &File, offset: u64) -> Backing {
    // SAFETY: callers map it while the file is open.
    Backing::Shared { fd: unsafe { Fd::from_raw(file.as_raw_fd()) }, offset }
}

#[test]
fn error_numbers_are_the_c_librarys() {
    macro_rules! same {
        ($($name:ident)*) => { $(assert_eq!(Errno::$name.raw(), libc::$name);)* };
    }
    same!(EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG EBADF EAGAIN ENOMEM EACCES EFAULT EBUSY EEXIST
        ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY EFBIG ENOSPC ERANGE ENAMETOOLONG ENOSYS
        ELOOP ETIME EOVERFLOW EOPNOTSUPP EADDRINUSE ETIMEDOUT EALREADY ECANCELED EHWPOISON);
}

#[test]
fn a_file_maps_over_a_reservation_but_not_over_what_must_be_free() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [[1; PAGE], [2; PAGE]].concat()).unwrap();
    let (page, backing) = (anonymous(PAGE, Protection::None), shared(file.as_file(), PAGE as u64));
    // SAFETY: the page is this test's own.
    unsafe {
        let map = |placement| Linux.mmap(placement, PAGE, Protection::ReadWrite, backing);
        assert_eq!(map(Placement::IfFree(page.as_ptr())), Err(Errno::EEXIST));
        assert_eq!(map(Placement::Replace(page.as_ptr())), Ok(page));
        assert_eq!(page.replace(7), 2);
        Linux.munmap(page, PAGE).unwrap();
    }
    assert_eq!(fs::read(&file).unwrap()[PAGE], 7);
}

#[test]
fn an_offset_that_is_negative_as_off_t_reaches_the_kernel_whole() {
    let zero = File::open("/dev/zero").unwrap();
    let doorbells = shared(&zero, 0xeaf3_4000_0000_0000);
    // SAFETY: it replaces nothing, and is never touched.
    let page = unsafe { Linux.mmap(Placement::Anywhere, PAGE, Protection::Read, doorbells) };
    let start = format!("{:x}-", page.unwrap().addr());
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.starts_with(&start)).unwrap();
    assert!(line.contains(" eaf3400000000000 "), "{line}");
}

#[test]
fn a_forked_child_sees_one_page_wiped_and_lacks_the_other() {
    let [wiped, absent] = [(); 2].map(|()| anonymous(PAGE, Protection::ReadWrite));
    let mut status = -1;
    // SAFETY: the pages are this test's own, and the child makes only system calls.
    unsafe {
        wiped.write(1);
        Linux.madvise(wiped, PAGE, Advice::WipeOnFork).unwrap();
        Linux.madvise(absent, PAGE, Advice::DontFork).unwrap();
        let child = libc::fork();
        if child == 0 {
            let is_mapped = libc::msync(absent.as_ptr().cast(), PAGE, libc::MS_ASYNC) == 0;
            libc::_exit(i32::from(wiped.read_volatile()) + 2 * i32::from(is_mapped));
        }
        libc::waitpid(child, &mut status, 0);
        assert_eq!(wiped.read(), 1);
    }
    assert_eq!(status, 0);
}

#[test]
fn waking_all_wakes_every_sleeper_and_a_time_out_ends_a_sleep() {
    let word = AtomicU32::new(0);
    let (started, nap) = (Linux.now(), Duration::from_millis(5));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while word.load(Ordering::Acquire) == 0 {
                    Linux.futex_wait(&word, 0, None);
                }
            });
        }
        Linux.futex_wait(&word, 0, Some(nap));
        word.store(1, Ordering::Release);
        Linux.futex_wake(&word, u32::MAX);
    });
    assert!(Linux.now() - started >= nap);
}

#[test]
fn an_ioctl_reaches_the_kernel_and_its_refusal_is_named() {
    let null = Linux.open("/dev/null", OpenMode::ReadWrite).unwrap();
    // SAFETY: /dev/null refuses every ioctl; the descriptor is this test's own.
    unsafe {
        assert_eq!(libc::fcntl(null.raw(), libc::F_GETFD), libc::FD_CLOEXEC);
        let kfd = Kfd::from_fd(&Linux, null);
        let refusal = kfd.version().unwrap_err().to_string();
        assert_eq!(refusal, "AMDKFD_IOC_GET_VERSION failed: ENOTTY (no such ioctl)");
        kfd.close();
    }
}

#[test]
fn ownership_and_environment_agree_with_std() {
    let (ours, theirs) =
        (Linux.ownership("/dev/null").unwrap(), fs::metadata("/dev/null").unwrap());
    assert_eq!((ours.uid, ours.gid, ours.permissions), (theirs.uid(), theirs.gid(), 0o666));
    assert_eq!(Linux.env_var("CARGO_PKG_NAME").as_deref(), Some("kfd-hal"));
    assert_eq!(Linux.env_var("CARGO_PKG_NAM"), None);
}

#[test]
fn an_endless_file_is_refused() {
    assert_eq!(kfd_hal::__private::read_file(&Linux, "/dev/zero", 10_000), Err(Errno::EFBIG));
}
