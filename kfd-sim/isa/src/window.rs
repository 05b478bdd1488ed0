//! Memory that the bus lends, so that a wave's access needs no call.

use std::marker::PhantomData;
use std::ptr::NonNull;

/// Bytes that may be read directly, though others may be writing them.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Window<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: NonNull::from(bytes).cast(), len: bytes.len(), memory: PhantomData }
    }
}

impl Window<'_> {
    /// # Safety
    ///
    /// The `len` bytes at `start` stay readable for as long as the window lasts.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn start(self) -> *const u8 {
        self.start.as_ptr()
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// # Safety
    ///
    /// A `T` at `offset` lies within the window, and any bits are a `T`.
    #[inline(always)]
    pub(crate) unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.start.add(offset).cast::<T>().read_unaligned() }
    }
}

/// Bytes that are to be written directly, though others may be reading them.
#[derive(Debug)]
pub struct StoreWindow<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a mut [u8]>,
}

impl StoreWindow<'_> {
    /// # Safety
    ///
    /// The `len` bytes at `start` stay writable for as long as the window lasts.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub(crate) fn as_window(&self) -> Window<'_> {
        Window { start: self.start, len: self.len, memory: PhantomData }
    }

    /// Writes a whole wave's bytes. So few are copied in whole vectors, and words do not tear.
    #[inline(always)]
    pub(crate) fn fill(self, bytes: &[u8]) {
        assert!(bytes.len() == self.len);
        // SAFETY: the window has that many bytes, and no register is among them.
        unsafe { self.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}
