//! A bare KFD client: raw ioctls, and packets spelt out from AMD's headers.
//!
//! Every `unsafe` block here and in the tests rests on the same things: ioctls get their own
//! structs, and memory is accessed volatilely, within mappings that last as long as the machine.

pub(crate) mod aql;
mod dispatch;
pub(crate) mod packets;

pub(crate) use dispatch::{Launch, PROBES, Program};

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kfd_abi::ioctl::*;
use kfd_abi::{Ioctl, Target};
use kfd_hal::{Backing, Errno, Fd, OpenMode, Os, Placement, Protection};
use kfd_sim::{Builder, Cause, Report, Sim};

pub(crate) const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";

pub(crate) const USABLE: u32 =
    KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE | KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
pub(crate) const CACHED: u32 = KFD_IOC_ALLOC_MEM_FLAGS_GTT | USABLE;
pub(crate) const UNCACHED: u32 =
    CACHED | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
pub(crate) const VRAM: u32 = KFD_IOC_ALLOC_MEM_FLAGS_VRAM | USABLE;
pub(crate) const PUBLIC_VRAM: u32 = VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;
pub(crate) const MMIO: u32 = KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;
pub(crate) const USERPTR: u32 =
    KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | USABLE | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;

/// Only a broken model takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub(crate) fn read_text(sim: &Sim, path: &str) -> Result<String, Errno> {
    let fd = sim.open(path, OpenMode::Read)?;
    let mut bytes = [0; 4096];
    let len = sim.read(fd, &mut bytes);
    unsafe { sim.close(fd) };
    Ok(String::from_utf8(bytes[..len?].to_vec()).unwrap())
}

pub(crate) fn property(sim: &Sim, path: &str, key: &str) -> Option<u64> {
    let text = read_text(sim, &format!("{TOPOLOGY}/nodes/{path}/properties")).unwrap();
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

pub(crate) fn peek<T: Copy>(address: u64) -> T {
    unsafe { with_exposed_provenance_mut::<T>(address as usize).read_volatile() }
}

pub(crate) fn poke<T>(address: u64, value: T) {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    unsafe { with_exposed_provenance_mut::<T>(address as usize).write_volatile(value) }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub(crate) address: u64,
    pub(crate) handle: u64,
    pub(crate) mmap_offset: u64,
}

impl Buffer {
    pub(crate) fn write(&self, words: impl IntoIterator<Item = u32>) {
        (self.address..).step_by(4).zip(words).for_each(|(address, word)| poke(address, word));
    }

    pub(crate) fn read(&self, count: usize) -> Vec<u32> {
        (self.address..).step_by(4).take(count).map(peek).collect()
    }
}

/// A process that has acquired one GPU, and has a signal, a memory and a reset event.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) sim: Arc<Sim>,
    pub(crate) target: Target,
    pub(crate) kfd: Fd,
    pub(crate) render: Fd,
    pub(crate) gpu_id: u32,
    pub(crate) node: usize,
    pub(crate) event_page: Buffer,
    pub(crate) signal: u32,
    pub(crate) fault: u32,
    pub(crate) reset: u32,
}

/// How the GPU stopped, as the driver tells it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Fault { page: u64, not_present: bool, read_only: bool },
    Reset,
}

impl Client {
    pub(crate) fn new(target: Target) -> Self {
        Self::on(Sim::builder().gpu(target))
    }

    pub(crate) fn on(builder: Builder) -> Self {
        Self::open(builder.strict(true).build().unwrap())
    }

    /// Opens the driver and the first GPU, and does no more.
    pub(crate) fn unacquired(sim: Arc<Sim>) -> Self {
        let kfd = sim.open("/dev/kfd", OpenMode::ReadWrite).unwrap();
        let event_page = Buffer { address: 0, handle: 0, mmap_offset: 0 };
        let target = Target::GFX900;
        Self {
            sim,
            target,
            kfd,
            render: kfd,
            gpu_id: 0,
            node: 0,
            event_page,
            signal: 0,
            fault: 0,
            reset: 0,
        }
        .at_node(1)
    }

    fn at_node(&self, node: usize) -> Self {
        let number = |key| property(&self.sim, &node.to_string(), key).unwrap();
        let gpu_id = read_text(&self.sim, &format!("{TOPOLOGY}/nodes/{node}/gpu_id")).unwrap();
        let render = format!("/dev/dri/renderD{}", number("drm_render_minor"));
        Self {
            target: Target::from_gfx_target_version(number("gfx_target_version") as u32).unwrap(),
            render: self.sim.open(&render, OpenMode::ReadWrite).unwrap(),
            gpu_id: gpu_id.trim().parse().unwrap(),
            node,
            ..self.clone()
        }
    }

    pub(crate) fn acquire(&self) -> Result<(), Errno> {
        self.call(kfd_ioctl_acquire_vm_args {
            drm_fd: self.render.raw() as u32,
            gpu_id: self.gpu_id,
        })
        .map(drop)
    }

    pub(crate) fn set_memory_policy(&self) {
        let args = kfd_ioctl_set_memory_policy_args { gpu_id: self.gpu_id, ..Default::default() };
        self.call(args).unwrap();
    }

    pub(crate) fn open(sim: Arc<Sim>) -> Self {
        let client = Self::without_memory_policy(sim);
        client.set_memory_policy();
        client
    }

    pub(crate) fn without_memory_policy(sim: Arc<Sim>) -> Self {
        let mut client = Self::unacquired(sim);
        client.acquire().unwrap();
        client.event_page = client.buffer(0x8000, UNCACHED);
        let first = kfd_ioctl_create_event_args {
            event_page_offset: client.event_page.handle,
            auto_reset: 1,
            ..Default::default()
        };
        client.signal = client.call(first).unwrap().event_id;
        client.fault = client.event(KFD_IOC_EVENT_MEMORY, false).unwrap();
        client.reset = client.event(KFD_IOC_EVENT_HW_EXCEPTION, false).unwrap();
        client
    }

    /// The same process, on the machine's second GPU.
    pub(crate) fn peer(&self) -> Self {
        let peer = self.at_node(2);
        peer.acquire().unwrap();
        peer.set_memory_policy();
        peer.map(self.event_page.handle).unwrap();
        peer
    }

    pub(crate) fn property(&self, key: &str) -> Option<u64> {
        property(&self.sim, &self.node.to_string(), key)
    }

    pub(crate) fn is_gfx9(&self) -> bool {
        self.target.gfx_target_version().unwrap() < 100_000
    }

    pub(crate) fn call<A: Ioctl>(&self, mut args: A) -> Result<A, Errno> {
        unsafe { self.sim.ioctl(self.kfd, A::REQUEST, (&raw mut args).cast()) }.map(|()| args)
    }

    pub(crate) fn mmap(
        &self,
        placement: Placement,
        len: u64,
        backing: Backing,
    ) -> Result<u64, Errno> {
        let mapped =
            unsafe { self.sim.mmap(placement, len as usize, Protection::ReadWrite, backing) };
        mapped.map(|pointer| pointer.as_ptr().expose_provenance() as u64)
    }

    pub(crate) fn munmap(&self, address: u64, len: u64) {
        let pointer =
            std::ptr::NonNull::new(with_exposed_provenance_mut(address as usize)).unwrap();
        unsafe { self.sim.munmap(pointer, len as usize) }.unwrap();
    }

    pub(crate) fn host_memory(&self, len: u64) -> u64 {
        self.mmap(Placement::Anywhere, len, Backing::Anonymous).unwrap()
    }

    pub(crate) fn allocate_at(&self, address: u64, size: u64, flags: u32) -> Result<Buffer, Errno> {
        let args = kfd_ioctl_alloc_memory_of_gpu_args {
            va_addr: address,
            size,
            mmap_offset: address,
            gpu_id: self.gpu_id,
            flags,
            handle: 0,
        };
        self.call(args).map(|args| Buffer {
            address,
            handle: args.handle,
            mmap_offset: args.mmap_offset,
        })
    }

    pub(crate) fn allocate(&self, size: u64, flags: u32) -> Result<Buffer, Errno> {
        self.allocate_at(self.host_memory(size), size, flags)
    }

    /// A buffer that is mapped on the GPU, and at the same address on the host if it can be.
    pub(crate) fn buffer(&self, size: u64, flags: u32) -> Buffer {
        let buffer = self.allocate(size, flags).unwrap();
        if flags & (KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC) != 0 {
            let place = Placement::Replace(with_exposed_provenance_mut(buffer.address as usize));
            self.mmap(place, size, Backing::Shared { fd: self.render, offset: buffer.mmap_offset })
                .unwrap();
        }
        self.map(buffer.handle).unwrap();
        buffer
    }

    pub(crate) fn map(&self, handle: u64) -> Result<(), Errno> {
        let device_ids_array_ptr = (&raw const self.gpu_id).expose_provenance() as u64;
        self.call(kfd_ioctl_map_memory_to_gpu_args {
            handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub(crate) fn unmap(&self, handle: u64) -> Result<(), Errno> {
        let device_ids_array_ptr = (&raw const self.gpu_id).expose_provenance() as u64;
        self.call(kfd_ioctl_unmap_memory_from_gpu_args {
            handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub(crate) fn free(&self, handle: u64) -> Result<(), Errno> {
        self.call(kfd_ioctl_free_memory_of_gpu_args { handle }).map(drop)
    }

    /// Sets or gets SVM attributes, given as type and value.
    pub(crate) fn svm<const N: usize>(
        &self,
        op: u32,
        start_addr: u64,
        size: u64,
        list: [[u32; 2]; N],
    ) -> Result<[[u32; 2]; N], Errno> {
        #[repr(C)]
        struct Args<const N: usize>(kfd_ioctl_svm_args, [[u32; 2]; N]);
        let mut args = Args(
            kfd_ioctl_svm_args { start_addr, size, op, nattr: N as u32, ..Default::default() },
            list,
        );
        unsafe {
            self.sim.ioctl(
                self.kfd,
                AMDKFD_IOC_SVM + ((8 * N as u32) << 16),
                (&raw mut args).cast(),
            )
        }
        .map(|()| args.1)
    }

    pub(crate) fn event(&self, event_type: u32, auto_reset: bool) -> Result<u32, Errno> {
        self.call(kfd_ioctl_create_event_args {
            event_type,
            auto_reset: auto_reset.into(),
            ..Default::default()
        })
        .map(|args| args.event_id)
    }

    /// Waits for any of `events`, each with the age that it is known to have. `None` is a time-out.
    pub(crate) fn wait(
        &self,
        events: &[(u32, u64)],
        timeout: u32,
    ) -> Result<Option<Vec<kfd_event_data>>, Errno> {
        let entry = |&(event_id, last_event_age)| {
            let mut entry = kfd_event_data { event_id, ..Default::default() };
            entry.set_signal_event_data(kfd_hsa_signal_event_data { last_event_age });
            entry
        };
        let mut entries: Vec<_> = events.iter().map(entry).collect();
        let events_ptr = entries.as_mut_ptr().expose_provenance() as u64;
        let args = kfd_ioctl_wait_events_args {
            events_ptr,
            num_events: events.len() as u32,
            timeout,
            ..Default::default()
        };
        Ok((self.call(args)?.wait_result == KFD_IOC_WAIT_RESULT_COMPLETE).then_some(entries))
    }

    /// Sleeps until the signal event fires, or the GPU stops.
    pub(crate) fn outcome(&self) -> Result<(), Ending> {
        let events = [(self.signal, 0), (self.fault, 0), (self.reset, 0)];
        let entries = self.wait(&events, PATIENCE.as_millis() as u32).unwrap();
        let entries = entries.unwrap_or_else(|| panic!("the GPU hangs: {:#?}", self.sim.reports()));
        let fault = entries[1].memory_exception_data();
        if fault.gpu_id != 0 {
            let (not_present, read_only) =
                (fault.failure.NotPresent != 0, fault.failure.ReadOnly != 0);
            return Err(Ending::Fault { page: fault.va, not_present, read_only });
        }
        if entries[2].hw_exception_data().gpu_id != 0 { Err(Ending::Reset) } else { Ok(()) }
    }

    /// Expects the signal, with nothing reported.
    #[track_caller]
    pub(crate) fn succeeds(&self) {
        let outcome = self.outcome();
        assert_eq!((outcome, self.sim.problems()), (Ok(()), vec![]), "on {}", self.target);
    }

    /// Expects the GPU to stop over `cause`.
    #[track_caller]
    pub(crate) fn stops_with(&self, cause: Cause) -> Report {
        assert!(self.outcome().is_err(), "{cause} went unnoticed on {}", self.target);
        let problems = self.sim.problems();
        assert_eq!(problems[0].cause, cause, "{}", problems[0]);
        problems[0].clone()
    }

    pub(crate) fn queue_args(
        &self,
        queue_type: u32,
        ring_size: u32,
    ) -> kfd_ioctl_create_queue_args {
        let pointers = self.buffer(4096, UNCACHED).address;
        let mut args = kfd_ioctl_create_queue_args {
            ring_base_address: self.buffer(ring_size.into(), UNCACHED).address,
            read_pointer_address: pointers,
            write_pointer_address: pointers + 64,
            ring_size,
            gpu_id: self.gpu_id,
            queue_type,
            queue_percentage: 100,
            queue_priority: 7,
            ..Default::default()
        };
        if matches!(queue_type, KFD_IOC_QUEUE_TYPE_COMPUTE | KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) {
            // Where sysfs is silent, the tests use a gfx1100, whose sizes are from tinygrad.
            let context = self.property("cwsr_size").unwrap_or(0x2bea000);
            let number = |key| self.property(key).unwrap();
            let xccs = number("num_xcc");
            let units = number("simd_count") / number("simd_per_cu") / xccs;
            let waves = if self.is_gfx9() {
                (units * 40).min(number("array_count") / xccs * 512)
            } else {
                units * 32
            };
            args.ctx_save_restore_address =
                self.buffer(((context + waves * 32) * xccs).next_multiple_of(4096), CACHED).address;
            args.ctx_save_restore_size = context as u32;
            args.ctl_stack_size = self.property("ctl_stack_size").unwrap_or(0xa000) as u32;
            (args.eop_buffer_address, args.eop_buffer_size) =
                (self.buffer(4096, VRAM).address, 4096);
        }
        args
    }

    pub(crate) fn queue_with(&self, args: kfd_ioctl_create_queue_args) -> Result<Queue, Errno> {
        let args = self.call(args)?;
        let page = Backing::Shared { fd: self.kfd, offset: args.doorbell_offset & !0x1fff };
        let doorbell =
            self.mmap(Placement::Anywhere, 8192, page)? + (args.doorbell_offset & 0x1fff);
        let unit = if args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE { 1 } else { 4 };
        Ok(Queue {
            client: self.clone(),
            args,
            doorbell,
            unit,
            position: peek::<u64>(args.write_pointer_address) / unit,
        })
    }

    pub(crate) fn compute(&self) -> Queue {
        self.queue_with(self.queue_args(KFD_IOC_QUEUE_TYPE_COMPUTE, 0x4000)).unwrap()
    }

    pub(crate) fn sdma_on(&self, sdma_engine_id: u32) -> Queue {
        let args = self.queue_args(KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID, 0x1000);
        self.queue_with(kfd_ioctl_create_queue_args { sdma_engine_id, ..args }).unwrap()
    }

    /// A queue that may copy in any direction.
    pub(crate) fn sdma(&self) -> Queue {
        if self.target == Target::GFX90A {
            return self.sdma_on(1);
        }
        self.queue_with(self.queue_args(KFD_IOC_QUEUE_TYPE_SDMA, 0x1000)).unwrap()
    }

    pub(crate) fn signal_slot(&self) -> u64 {
        self.event_page.address + 8 * u64::from(self.signal)
    }
}

pub(crate) struct Queue {
    client: Client,
    pub(crate) args: kfd_ioctl_create_queue_args,
    pub(crate) doorbell: u64,
    /// What a dword counts as in the write pointer.
    unit: u64,
    pub(crate) position: u64,
}

impl Queue {
    /// Puts dwords into the ring without telling the GPU.
    pub(crate) fn write(&mut self, dwords: &[u32]) {
        for &dword in dwords {
            poke(
                self.args.ring_base_address + self.position * 4 % u64::from(self.args.ring_size),
                dword,
            );
            self.position += 1;
        }
    }

    pub(crate) fn ring(&self, value: u64) {
        poke(self.args.write_pointer_address, value);
        poke(self.doorbell, value);
    }

    pub(crate) fn submit(&mut self, dwords: &[u32]) {
        self.write(dwords);
        self.ring(self.position * self.unit);
    }

    /// Submits `dwords`, and then what it takes to publish their results and fire the signal event.
    pub(crate) fn submit_and_signal(&mut self, dwords: &[u32]) {
        let (client, mut stream) = (&self.client, dwords.to_vec());
        if self.unit == 1 {
            stream.extend(packets::release(
                client,
                true,
                client.signal_slot(),
                1,
                Some(client.signal),
            ));
        } else {
            stream.extend(packets::sdma_fence(client.signal_slot(), 1));
            stream.extend([6, client.signal]);
            stream.resize(
                ((self.position as usize + stream.len()).next_multiple_of(64))
                    - self.position as usize,
                0,
            );
        }
        self.submit(&stream);
    }

    #[track_caller]
    pub(crate) fn run(&mut self, dwords: &[u32]) {
        self.submit_and_signal(dwords);
        self.client.succeeds();
    }

    #[track_caller]
    pub(crate) fn fails(&mut self, dwords: &[u32], cause: Cause) -> Report {
        self.submit_and_signal(dwords);
        self.client.stops_with(cause)
    }
}
