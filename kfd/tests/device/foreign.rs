//! Memory that is not ours: registered host memory, dma-bufs and SVM.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use kfd::{Compute, Grid, Memory, SvmAccess, SvmFlags, SvmLocation};

use crate::commands::encoded;
use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(two_registered_slices_may_share_a_page),
    case!(read_only_pages_cannot_be_registered).once(),
    case!(an_exported_buffer_outlives_its_owner).on(FEW),
    case!(the_host_and_the_gpu_count_together_in_svm),
    case!(svm_attributes_read_back).on(FEW),
];

/// Pages of its own, since only `munmap` ends an SVM range.
pub(crate) struct Pages(NonNull<[u32]>);

impl Pages {
    const BYTES: usize = 8192;

    pub(crate) fn new() -> Self {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: a fresh mapping replaces nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), Self::BYTES, access, kind, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED);
        Self(NonNull::slice_from_raw_parts(NonNull::new(start.cast()).unwrap(), Self::BYTES / 4))
    }

    pub(crate) fn svm(&self, rig: &Rig) -> kfd::Result<kfd::SvmRange> {
        // SAFETY: the pages are used only as atomics, and each test keeps them until its work is done.
        unsafe { rig.context.svm_range(self.0) }
    }

    fn first(&self) -> &AtomicU32 {
        // SAFETY: the word is aligned, mapped while `self` lives, and used only as an atomic.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr().cast()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.0.as_ptr().cast(), Self::BYTES) };
    }
}

fn two_registered_slices_may_share_a_page(rig: &Rig) -> Outcome {
    let (kernels, mut queue, mut host) = (rig.basics()?, rig.queue::<Compute>()?, counting(3001));
    let (from, to) = host[1..].split_at_mut(1500);
    // SAFETY: `host` is left alone until both buffers are gone, and their work is done.
    let (from, to) = unsafe { (rig.gpu.register(from.into())?, rig.gpu.register(to.into())?) };
    kernels.step(&mut queue, (&to, &from), 1)?.wait()?;
    let expected = stepped(&counting(1501)[1..], [1]);
    assert_eq!(to.to_vec()?, expected);
    drop((from, to));
    assert_eq!(host, [counting(1501), expected].concat());
    Ok(())
}

fn read_only_pages_cannot_be_registered(rig: &Rig) -> Outcome {
    // SAFETY: the bytes are static, and no work uses them.
    assert_refused!(unsafe { rig.gpu.register(BASICS.into()) }, Driver, "EFAULT");
    Ok(())
}

fn an_exported_buffer_outlives_its_owner(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    assert_refused!(rig.gpu.alloc::<u32>(1)?.export_fd(), Invalid, "Memory::dedicated");
    for memory in [Memory::vram(), Memory::gtt()] {
        let original = rig.gpu.upload_in(&counting(1024), memory.dedicated())?;
        let dmabuf = original.export()?;
        let imported = rig.gpu.import(&dmabuf)?.cast::<u32>()?;
        kernels.bump(&mut queue, &imported, 1)?.wait()?;
        assert_eq!(original.to_vec()?, stepped(&counting(1024), [1]));
        drop((original, imported));
        let imported = rig.gpu.import(&dmabuf)?.cast::<u32>()?;
        drop(dmabuf);
        assert_eq!(imported.to_vec()?, stepped(&counting(1024), [1]));
    }
    assert_refused!(rig.gpu.import(std::fs::File::open("/dev/null")?), Invalid, "dma-buf");
    Ok(())
}

fn the_host_and_the_gpu_count_together_in_svm(rig: &Rig) -> Outcome {
    need(rig.gpu.node().has_svm() && rig.gpu.has_host_atomics(), "SVM and PCIe atomics")?;
    let pages = Pages::new();
    let (count, mut queue) = (rig.basics()?.code.kernel("count")?, rig.queue::<Compute>()?);
    let (range, mut batch) = (pages.svm(rig)?, queue.batch());
    range.insert_flags(SvmFlags::COHERENT)?;
    range.set_preferred_location(SvmLocation::Host)?;
    range.set_access(&rig.gpu, SvmAccess::InPlace)?;
    let add = encoded(rig.gpu.target(), &kfd::pm4::AtomicMem::add(range.address(), 1000))?;
    // SAFETY: both add to the first word of the pages, which outlive the queue.
    unsafe {
        batch.launch(&count, Grid::new(2, 5), (range.address(),))?;
        batch.raw(&add)?;
    }
    for _ in 0..10 {
        queue.submit(&mut batch)?;
        pages.first().fetch_add(100, SeqCst);
    }
    queue.finish()?;
    assert_eq!(pages.first().load(SeqCst), 11_100);
    Ok(())
}

fn svm_attributes_read_back(rig: &Rig) -> Outcome {
    need(rig.gpu.node().has_svm(), "SVM")?;
    let pages = Pages::new();
    let range = pages.svm(rig)?;
    pages.first().store(9, SeqCst);
    for access in [SvmAccess::InPlace, SvmAccess::None, SvmAccess::Migrate] {
        range.set_access(&rig.gpu, access)?;
        assert_eq!(range.access(&rig.gpu)?, access);
    }
    for location in [SvmLocation::Device(rig.gpu.index()), SvmLocation::Host] {
        range.set_preferred_location(location)?;
        range.prefetch(location)?;
        assert_eq!([range.preferred_location()?, range.prefetch_location()?], [Some(location); 2]);
    }
    range.insert_flags(SvmFlags::GPU_READ_ONLY | SvmFlags::GPU_READ_MOSTLY)?;
    range.remove_flags(SvmFlags::GPU_READ_ONLY)?;
    let flags = range.flags()?;
    assert!(flags.contains(SvmFlags::GPU_READ_MOSTLY) && !flags.contains(SvmFlags::GPU_READ_ONLY));
    range.set_granularity(4)?;
    assert_eq!((range.granularity()?, pages.first().load(SeqCst)), (4, 9));
    assert_refused!(range.prefetch(SvmLocation::Device(99)), NoDevice, "99");
    Ok(())
}
