//! A bare KFD client on the C library, and a way to run a test's body under `kfd sim`.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, fs, io, process, ptr, thread};

use kfd_abi::Ioctl;
use kfd_abi::ioctl::*;

use super::{Ended, sim};

pub(super) const PAGE: usize = 4096;
pub(super) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// Runs the calling test again under `kfd sim`, where this call runs `body` and exits.
pub(super) fn inside(options: &str, body: impl FnOnce()) -> Ended {
    // The harness succeeds even when it finds no test to run.
    const RAN: &str = "the body runs";
    if env::var_os("KFD_TEST_BODY").is_some() {
        println!("{RAN}");
        body();
        process::exit(0);
    }
    let mut command = sim(&format!("--timeout 120 {options}"));
    command.arg(env::current_exe().unwrap()).env("KFD_TEST_BODY", "1");
    let ended =
        Ended::of(command.args(["--exact", "--nocapture", thread::current().name().unwrap()]));
    assert!(ended.stdout.contains(RAN), "{ended:?}");
    ended
}

pub(super) fn errno() -> c_int {
    io::Error::last_os_error().raw_os_error().unwrap()
}

pub(super) fn open(path: &CStr, flags: c_int) -> c_int {
    // SAFETY: the path is a C string.
    let fd = unsafe { libc::open(path.as_ptr(), libc::O_RDWR | flags) };
    assert!(fd >= 0, "{path:?}: errno {}", errno());
    fd
}

pub(super) fn ioctl<A: Ioctl>(fd: c_int, mut args: A) -> Result<A, c_int> {
    // SAFETY: the request is the struct's own, and the tests only lend memory that they never free.
    match unsafe { libc::ioctl(fd, A::REQUEST.into(), &raw mut args) } {
        0 => Ok(args),
        _ => Err(errno()),
    }
}

pub(super) fn map(len: usize, flags: c_int, fd: c_int, offset: u64) -> Result<*mut u8, c_int> {
    // SAFETY: no test passes `MAP_FIXED`.
    match unsafe { libc::mmap(ptr::null_mut(), len, READ_WRITE, flags, fd, offset as i64) } {
        libc::MAP_FAILED => Err(errno()),
        address => Ok(address.cast()),
    }
}

pub(super) fn anonymous(len: usize) -> *mut u8 {
    map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0).unwrap()
}

/// The first GPU, acquired.
#[derive(Clone, Copy)]
pub(super) struct Client {
    pub(super) kfd: c_int,
    pub(super) render: c_int,
    pub(super) gpu_id: u32,
}

impl Client {
    pub(super) fn open() -> Self {
        let gpu_id = fs::read_to_string("/sys/class/kfd/kfd/topology/nodes/1/gpu_id").unwrap();
        let gpu_id = gpu_id.trim().parse().unwrap();
        let (kfd, render) = (open(c"/dev/kfd", 0), open(c"/dev/dri/renderD128", 0));
        ioctl(kfd, kfd_ioctl_acquire_vm_args { drm_fd: render as u32, gpu_id }).unwrap();
        Self { kfd, render, gpu_id }
    }

    pub(super) fn allocate(self, len: usize, flags: u32) -> kfd_ioctl_alloc_memory_of_gpu_args {
        let args = kfd_ioctl_alloc_memory_of_gpu_args {
            va_addr: anonymous(len) as u64,
            size: len as u64,
            gpu_id: self.gpu_id,
            flags: flags | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE,
            ..Default::default()
        };
        ioctl(self.kfd, args).unwrap()
    }

    /// A page that the host and the GPU see at one address.
    pub(super) fn page(self) -> &'static [AtomicU64; PAGE / 8] {
        let uncached = KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
        let buffer = self.allocate(PAGE, KFD_IOC_ALLOC_MEM_FLAGS_GTT | uncached);
        let on_gpu = kfd_ioctl_map_memory_to_gpu_args {
            handle: buffer.handle,
            device_ids_array_ptr: &raw const self.gpu_id as u64,
            n_devices: 1,
            n_success: 0,
        };
        ioctl(self.kfd, on_gpu).unwrap();
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the range was reserved for this, and is never unmapped.
        unsafe {
            let page = libc::mmap(
                buffer.va_addr as _,
                PAGE,
                READ_WRITE,
                flags,
                self.render,
                buffer.mmap_offset as i64,
            );
            assert_eq!(page as u64, buffer.va_addr);
            &*page.cast()
        }
    }

    /// Has a new SDMA queue store 7 at `address`. `submitted` should be 16, the packet's bytes.
    pub(super) fn store_seven(self, address: u64, submitted: u64) {
        const SDMA_OP_FENCE: u64 = 5;
        const UNCACHED: u64 = 3 << 16;
        let (ring, pointers) = (self.page(), self.page());
        let queue = kfd_ioctl_create_queue_args {
            ring_base_address: ring.as_ptr() as u64,
            ring_size: PAGE as u32,
            read_pointer_address: pointers[0].as_ptr() as u64,
            write_pointer_address: pointers[8].as_ptr() as u64,
            gpu_id: self.gpu_id,
            queue_type: KFD_IOC_QUEUE_TYPE_SDMA,
            queue_percentage: 100,
            ..Default::default()
        };
        let offset = ioctl(self.kfd, queue).unwrap().doorbell_offset;
        let doorbells = map(2 * PAGE, libc::MAP_SHARED, self.kfd, offset & !0x1fff).unwrap();
        ring[0].store(SDMA_OP_FENCE | UNCACHED | address << 32, SeqCst);
        ring[1].store(address >> 32 | 7 << 32, SeqCst);
        pointers[8].store(submitted, SeqCst);
        // SAFETY: the doorbell is an aligned word of that mapping.
        unsafe { AtomicU64::from_ptr(doorbells.add(offset as usize & 0x1fff).cast()) }
            .store(submitted, SeqCst);
    }

    /// Proves that the GPU runs.
    pub(super) fn round_trip(self) {
        let word = &self.page()[0];
        self.store_seven(word.as_ptr() as u64, 16);
        while word.load(SeqCst) != 7 {
            thread::yield_now();
        }
    }

    /// Runs `provoke`, and waits for the event of that kind.
    pub(super) fn await_event(self, event_type: u32, provoke: impl FnOnce()) {
        let event =
            ioctl(self.kfd, kfd_ioctl_create_event_args { event_type, ..Default::default() });
        let mut entry = kfd_event_data { event_id: event.unwrap().event_id, ..Default::default() };
        provoke();
        let wait = kfd_ioctl_wait_events_args {
            events_ptr: &raw mut entry as u64,
            num_events: 1,
            timeout: u32::MAX,
            ..Default::default()
        };
        ioctl(self.kfd, wait).unwrap();
    }
}
