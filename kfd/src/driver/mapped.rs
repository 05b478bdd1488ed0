//! Pointers into memory that a GPU or the driver may change at any moment.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, AtomicU64};

/// The CPU's address of mapped memory. It owns nothing, and never becomes a `&[u8]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapped(NonNull<u8>);

// SAFETY: it is only an address; each access through it is unsafe and argued where it stands.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl Mapped {
    /// The start of no bytes.
    pub(crate) const DANGLING: Self = Self(NonNull::<u64>::dangling().cast());

    pub(crate) const fn new(start: NonNull<u8>) -> Self {
        Self(start)
    }

    #[inline]
    pub(crate) const fn get(self) -> NonNull<u8> {
        self.0
    }

    #[inline]
    pub(crate) const fn as_ptr<T>(self) -> *mut T {
        self.0.as_ptr().cast()
    }

    #[inline]
    pub(crate) fn addr(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    #[inline]
    pub(crate) fn add(self, bytes: usize) -> Self {
        // SAFETY: every offset lies inside the mapping, which does not wrap round to zero.
        Self(unsafe { NonNull::new_unchecked(self.0.as_ptr().wrapping_add(bytes)) })
    }

    pub(crate) fn back(self, bytes: usize) -> Self {
        self.add(bytes.wrapping_neg())
    }

    /// # Safety
    ///
    /// Four aligned bytes here stay mapped for `'a`.
    #[inline]
    pub(crate) unsafe fn atomic_u32<'a>(self) -> &'a AtomicU32 {
        // SAFETY: the caller's promise.
        unsafe { AtomicU32::from_ptr(self.as_ptr()) }
    }

    /// # Safety
    ///
    /// Eight aligned bytes here stay mapped for `'a`.
    #[inline]
    pub(crate) unsafe fn atomic_u64<'a>(self) -> &'a AtomicU64 {
        // SAFETY: the caller's promise.
        unsafe { AtomicU64::from_ptr(self.as_ptr()) }
    }

    /// # Safety
    ///
    /// `bytes.len()` bytes here are mapped, and no other thread touches them meanwhile.
    #[inline]
    pub(crate) unsafe fn write(self, bytes: &[u8]) {
        // SAFETY: the caller's promise; a slice cannot overlap memory that is never lent as one.
        unsafe { self.as_ptr::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    /// # Safety
    ///
    /// `bytes.len()` bytes here are mapped, and no other thread writes them meanwhile.
    pub(crate) unsafe fn read(self, bytes: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { self.as_ptr::<u8>().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) }
    }

    /// As [`Self::write`], while a GPU may be using the bytes: another thread can submit work on a
    /// buffer at any time. Volatile accesses make that tear the data and no more.
    ///
    /// # Safety
    ///
    /// `bytes.len()` bytes here are mapped, and no other host thread touches them meanwhile.
    pub(crate) unsafe fn write_racing(self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(self.bytes_to_alignment().min(bytes.len()));
        let (blocks, tail) = rest.as_chunks::<BLOCK_BYTES>();
        let write_bytes = |at: Self, bytes: &[u8]| {
            // SAFETY: the caller's promise.
            (0..bytes.len()).for_each(|i| unsafe { at.add(i).0.write_volatile(bytes[i]) });
        };
        write_bytes(self, head);
        let aligned = self.add(head.len()).as_ptr::<Block>();
        for (index, block) in blocks.iter().enumerate() {
            // SAFETY: the caller's promise, and `head` ends where a block is aligned.
            unsafe { aligned.add(index).write_volatile(Block::from_ne_bytes(*block)) };
        }
        write_bytes(self.add(bytes.len() - tail.len()), tail);
    }

    /// As [`Self::read`], while a GPU may be writing the bytes.
    ///
    /// # Safety
    ///
    /// As [`Self::write_racing`].
    pub(crate) unsafe fn read_racing(self, bytes: &mut [u8]) {
        let len = bytes.len();
        let (head, rest) = bytes.split_at_mut(self.bytes_to_alignment().min(len));
        let (blocks, tail) = rest.as_chunks_mut::<BLOCK_BYTES>();
        let read_bytes = |at: Self, bytes: &mut [u8]| {
            // SAFETY: the caller's promise.
            (0..bytes.len()).for_each(|i| bytes[i] = unsafe { at.add(i).0.read_volatile() });
        };
        read_bytes(self, head);
        let aligned = self.add(head.len()).as_ptr::<Block>();
        for (index, block) in blocks.iter_mut().enumerate() {
            // SAFETY: the caller's promise, and `head` ends where a block is aligned.
            *block = unsafe { aligned.add(index).read_volatile() }.to_ne_bytes();
        }
        read_bytes(self.add(len - tail.len()), tail);
    }

    fn bytes_to_alignment(self) -> usize {
        self.0.addr().get().wrapping_neg() % BLOCK_BYTES
    }
}

/// The widest number for a volatile access.
type Block = u128;
const BLOCK_BYTES: usize = size_of::<Block>();

/// Makes this thread's earlier stores reach a device before its later ones, write-combined
/// stores included.
#[inline]
pub(crate) fn device_write_barrier() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a fence touches no memory and no register.
    unsafe {
        core::arch::asm!("sfence", options(nostack, preserves_flags));
    }
    // An ordinary fence covers only the inner shareable domain, and a GPU is outside it.
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        core::arch::asm!("dsb st", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
}
