//! Descriptors, mappings, threads, `fork` and `exec`, against what the real driver and kernel do.

use std::ffi::c_int;
use std::process::{self, Command};
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::{env, fs, ptr, thread};

use kfd_abi::ioctl::*;

use super::client::{Client, PAGE, READ_WRITE, anonymous, errno, inside, ioctl, map, open};

const TWO_GPUS: &str = "--gpu gfx1100 --gpu gfx1100";

/// Lets one body end in two ways.
fn gpus() -> i32 {
    fs::read_dir("/dev/dri").unwrap().count() as i32
}

fn version(fd: c_int) -> Result<(u32, u32), c_int> {
    ioctl(fd, kfd_ioctl_get_version_args::default()).map(|it| (it.major_version, it.minor_version))
}

fn free_vram(client: Client) -> u64 {
    let args = kfd_ioctl_get_available_memory_args { gpu_id: client.gpu_id, ..Default::default() };
    ioctl(client.kfd, args).unwrap().available
}

fn blocks_sigint(thread_status: &str) -> bool {
    let mask = thread_status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
    u64::from_str_radix(mask, 16).unwrap() >> (libc::SIGINT - 1) & 1 == 1
}

/// Runs `body` in a forked child, and says whether it returned.
fn in_child(body: impl FnOnce() + std::panic::UnwindSafe) -> bool {
    let mut status = 0;
    // SAFETY: glibc keeps its heap usable in a child, which never returns to the harness.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(std::panic::catch_unwind(body).is_err().into()),
            child => libc::waitpid(child, &mut status, 0) == child && status == 0,
        }
    }
}

#[test]
fn a_packet_runs_and_the_trace_decodes_it() {
    let ended = inside("--strict --trace", || Client::open().round_trip());
    ended.expect(0, &["kfd sim: AMDKFD_IOC_CREATE_QUEUE", "ring_size: 1000", "FENCE"]);
}

#[test]
fn descriptors_behave_as_the_kernels_do() {
    let body = || {
        // SAFETY: each call gets a descriptor of this test's own, or a C string.
        unsafe {
            let lowest = libc::dup(1);
            libc::close(lowest);
            let (plain, closing) = (open(c"/dev/kfd", 0), open(c"/dev/kfd", libc::O_CLOEXEC));
            assert_eq!(plain, lowest);
            assert_eq!(
                [plain, closing].map(|fd| libc::fcntl(fd, libc::F_GETFD)),
                [0, libc::FD_CLOEXEC]
            );
            assert_eq!(
                (libc::ioctl(plain, libc::FIOCLEX), libc::fcntl(plain, libc::F_GETFD)),
                (0, libc::FD_CLOEXEC)
            );

            let copy = libc::dup(plain);
            libc::close(plain);
            assert_eq!((version(copy), version(plain)), (Ok((1, 17)), Err(libc::EBADF)));
            assert_eq!(
                version(libc::fileno(libc::fopen(c"/dev/kfd".as_ptr(), c"w".as_ptr()))),
                Ok((1, 17))
            );
            assert_eq!(version(open(c"/dev/null", 0)), Err(libc::ENOTTY));

            let directory = libc::open(c"/dev/dri".as_ptr(), libc::O_DIRECTORY);
            let render = libc::openat(directory, c"renderD128".as_ptr(), libc::O_RDWR);
            assert_eq!(
                ioctl(render, kfd_abi::drm::drm_version::default()).unwrap().version_major,
                3
            );
        }
        let resolved = fs::canonicalize("/sys/dev/char/226:128").unwrap();
        assert_eq!(resolved.to_str(), Some("/sys/class/drm/renderD128"));
    };
    inside("--strict --driver 6.12", body).expect(0, &[]);
}

#[test]
fn a_refusal_is_explained_if_the_program_fails() {
    let body = || {
        let client = Client::open();
        let again = kfd_ioctl_acquire_vm_args {
            drm_fd: open(c"/dev/dri/renderD128", 0) as u32,
            gpu_id: client.gpu_id,
        };
        assert_eq!(ioctl(client.kfd, again).err(), Some(libc::EBUSY));
        process::exit(gpus() - 1);
    };
    assert_eq!(inside("--strict", body).expect(0, &[]).stderr, "");
    inside(TWO_GPUS, body).expect(1, &["refused: AMDKFD_IOC_ACQUIRE_VM gives EBUSY"]);
}

#[test]
fn memory_is_held_by_mappings_and_dma_bufs_however_they_go() {
    let body = || {
        const LEN: usize = 2 << 20;
        let client = Client::open();
        let at_first = free_vram(client);
        let buffer =
            client.allocate(LEN, KFD_IOC_ALLOC_MEM_FLAGS_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC);
        let export = kfd_ioctl_export_dmabuf_args { handle: buffer.handle, ..Default::default() };
        let dma_buf = ioctl(client.kfd, export).unwrap().dmabuf_fd as c_int;
        assert_eq!(
            map(LEN, libc::MAP_PRIVATE, client.render, buffer.mmap_offset),
            Err(libc::EINVAL)
        );
        let first = map(LEN, libc::MAP_SHARED, client.render, buffer.mmap_offset).unwrap();
        let second = map(LEN, libc::MAP_SHARED, dma_buf, 0).unwrap();
        ioctl(client.kfd, kfd_ioctl_free_memory_of_gpu_args { handle: buffer.handle }).unwrap();
        // SAFETY: the mappings and the descriptor are this test's own.
        unsafe {
            first.write_volatile(9);
            assert_eq!(second.read_volatile(), 9);
            libc::close(dma_buf);
            libc::munmap(first.cast(), LEN);
            assert!(free_vram(client) < at_first);
            let over = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            libc::mmap(second.cast(), LEN, READ_WRITE, over, -1, 0);
        }
        assert_eq!(free_vram(client), at_first);
    };
    inside("--strict", body).expect(0, &[]);
}

#[test]
fn threads_that_open_at_once_share_one_driver() {
    let body = || {
        let start = Barrier::new(8);
        let create = || {
            start.wait();
            let event = kfd_ioctl_create_event_args {
                event_type: KFD_IOC_EVENT_MEMORY,
                ..Default::default()
            };
            ioctl(open(c"/dev/kfd", 0), event).unwrap().event_id
        };
        let mut ids = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(create)).map(|it| it.join().unwrap())
        });
        ids.sort();
        assert!(ids.windows(2).all(|pair| pair[1] == pair[0] + 1), "{ids:?}");
    };
    inside("--strict", body).expect(0, &[]);
}

#[test]
fn the_models_threads_take_none_of_the_programs_signals() {
    let body = || {
        Client::open().round_trip();
        let statuses = fs::read_dir("/proc/self/task")
            .unwrap()
            .map(|task| task.unwrap().path().join("status"));
        let statuses = statuses.map(|path| fs::read_to_string(path).unwrap());
        let (model, program): (Vec<_>, Vec<_>) =
            statuses.partition(|it| it.starts_with("Name:\tkfd-sim"));
        assert!(!model.is_empty() && model.iter().all(|it| blocks_sigint(it)));
        assert!(!program.iter().any(|it| blocks_sigint(it)));
    };
    inside("--strict --threads 1", body).expect(0, &[]);
}

#[test]
fn a_signal_interrupts_a_wait_unless_its_handler_asks_for_a_restart() {
    static KFD: AtomicI32 = AtomicI32::new(0);
    extern "C" fn set_second_event(_: c_int) {
        ioctl(KFD.load(SeqCst), kfd_ioctl_set_event_args { event_id: 2, pad: 0 }).unwrap();
    }
    let body = || {
        let kfd = Client::open().kfd;
        KFD.store(kfd, SeqCst);
        let signal_event = kfd_ioctl_create_event_args { auto_reset: 1, ..Default::default() };
        let ids = [(); 2].map(|()| ioctl(kfd, signal_event).unwrap().event_id);
        assert_eq!(ids, [1, 2]);
        let mut entries = ids.map(|event_id| kfd_event_data { event_id, ..Default::default() });
        let both = kfd_ioctl_wait_events_args {
            events_ptr: entries.as_mut_ptr() as u64,
            num_events: 2,
            wait_for_all: 1,
            timeout: u32::MAX,
            wait_result: 0,
        };
        let wait_for_both = |sa_flags| {
            ioctl(kfd, kfd_ioctl_set_event_args { event_id: 1, pad: 0 }).unwrap();
            // SAFETY: the handler only makes an ioctl, and the waiter outlives the thread that signals it.
            unsafe {
                let sa_sigaction = set_second_event as *const () as usize;
                let action = libc::sigaction { sa_sigaction, sa_flags, ..std::mem::zeroed() };
                libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut());
                let (waiter, status) =
                    (libc::pthread_self(), format!("/proc/self/task/{}/status", libc::gettid()));
                let has_started = AtomicBool::new(false);
                thread::scope(|scope| {
                    scope.spawn(|| {
                        // The library blocks signals for the length of a call.
                        while !(has_started.load(SeqCst)
                            && blocks_sigint(&fs::read_to_string(&status).unwrap()))
                        {
                            thread::yield_now();
                        }
                        libc::pthread_kill(waiter, libc::SIGUSR1);
                    });
                    has_started.store(true, SeqCst);
                    ioctl(kfd, both).map(|done| done.wait_result)
                })
            }
        };
        // The restart succeeds only if the first event's signal was given back.
        assert_eq!(wait_for_both(libc::SA_RESTART), Ok(KFD_IOC_WAIT_RESULT_COMPLETE));
        assert_eq!(wait_for_both(0), Err(libc::EINTR));
    };
    inside("--strict --driver 6.12", body).expect(0, &[]);
}

#[test]
fn a_child_forked_under_load_starts_afresh_and_spares_its_parent() {
    let body = || {
        let parent = Client::open();
        for _ in 0..2 {
            thread::spawn(move || {
                loop {
                    free_vram(parent);
                    // SAFETY: the mapping is new.
                    unsafe { libc::munmap(anonymous(PAGE).cast(), PAGE) };
                }
            });
        }
        for _ in 0..10 {
            assert!(in_child(|| {
                // SAFETY: the mapping is new.
                assert_eq!(unsafe { libc::munmap(anonymous(PAGE).cast(), PAGE) }, 0);
                assert_eq!(version(parent.kfd), Err(libc::EBADF));
                Client::open().round_trip();
                assert_eq!(version(parent.kfd), Err(libc::EBADF));
            }));
        }
        parent.round_trip();
    };
    inside("--strict", body).expect(0, &[]);
}

#[test]
fn a_program_started_by_the_client_gets_a_driver_of_its_own() {
    let body = || {
        let client = Client::open();
        client.round_trip();
        if let Ok(inherited) = env::var("INHERITED") {
            return assert_eq!(version(inherited.parse().unwrap()), Err(libc::EBADF));
        }
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(env::args_os().skip(1)).env("INHERITED", client.kfd.to_string());
        assert!(again.status().unwrap().success());
    };
    assert_eq!(inside("--strict", body).expect(0, &[]).stdout.matches("the body runs").count(), 2);
}

#[test]
fn a_fault_decides_the_status_only_of_a_program_that_fails() {
    let body = || {
        let client = Client::open();
        client.await_event(KFD_IOC_EVENT_MEMORY, || client.store_seven(0xdead_0000, 16));
        process::exit(gpus() - 1);
    };
    inside("", body).expect(0, &["page-fault", "0xdead0000"]);
    inside(TWO_GPUS, body).expect(139, &["page-fault"]);
}

#[test]
fn a_hazard_ends_even_a_program_that_waits_for_ever_when_strict() {
    let body = || {
        let client = Client::open();
        client.store_seven(client.page().as_ptr() as u64, 2 * PAGE as u64);
        loop {
            thread::park();
        }
    };
    inside("--strict", body).expect(139, &["hazard (ring-overrun)"]);
}

#[test]
fn a_call_that_is_not_modelled_is_named_and_fails_a_strict_run() {
    let body = || {
        // SAFETY: the driver reads no argument of a call that it lacks.
        let result = unsafe {
            libc::ioctl(open(c"/dev/kfd", 0), AMDKFD_IOC_DBG_TRAP.into(), ptr::null::<u8>())
        };
        assert_eq!((result, errno()), (-1, libc::EOPNOTSUPP));
    };
    inside("", body).expect(0, &["not modelled: AMDKFD_IOC_DBG_TRAP"]);
    inside("--strict", body).expect(125, &["not modelled"]);
}

#[test]
fn a_new_mapping_shows_that_svm_there_was_unmapped_unseen() {
    let body = || {
        #[repr(C)]
        struct Registration(kfd_ioctl_svm_args, kfd_ioctl_svm_attribute);
        let (client, bytes) = (Client::open(), 64 << 20);
        let start_addr = anonymous(bytes).addr() as u64;
        let mut access = Registration(
            kfd_ioctl_svm_args { start_addr, size: bytes as u64, nattr: 1, ..Default::default() },
            kfd_ioctl_svm_attribute { type_: KFD_IOCTL_SVM_ATTR_ACCESS, value: client.gpu_id },
        );
        let (va_addr, gpu_id, flags) = (start_addr, client.gpu_id, KFD_IOC_ALLOC_MEM_FLAGS_GTT);
        let buffer = kfd_ioctl_alloc_memory_of_gpu_args {
            va_addr,
            size: PAGE as u64,
            gpu_id,
            flags,
            ..Default::default()
        };
        // SAFETY: the request has room for its one attribute, and the memory is this test's own.
        unsafe {
            assert_eq!(
                libc::ioctl(client.kfd, (AMDKFD_IOC_SVM + (8 << 16)).into(), &raw mut access),
                0
            );
            assert_eq!(ioctl(client.kfd, buffer).map(drop), Err(libc::EADDRINUSE));
            // As `free` does it.
            libc::syscall(libc::SYS_munmap, start_addr, bytes);
            let (hint, flags) = (
                ptr::without_provenance_mut(start_addr as usize),
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            );
            assert_eq!(libc::mmap(hint, bytes, READ_WRITE, flags, -1, 0), hint);
        }
        ioctl(client.kfd, buffer).unwrap();
    };
    inside("", body).expect(0, &[]);
}
