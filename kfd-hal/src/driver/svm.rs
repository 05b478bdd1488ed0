//! Shared virtual memory: attributes of ranges of the process's own memory.

use alloc::vec;
use alloc::vec::Vec;

use kfd_abi::ioctl::{self as sys, kfd_ioctl_svm_args, kfd_ioctl_svm_attribute};
use kfd_abi::{GpuAddr, Ioctl, Request};
use zerocopy::IntoBytes;

use crate::{Errno, IoctlError, Kfd, ioctl};

impl Kfd<'_> {
    /// Sets attributes of whole pages of host memory (`SVM`).
    ///
    /// Without XNACK, a GPU sees the range only once an `ACCESS` attribute has named it. Only
    /// unmapping the memory takes the attributes away.
    ///
    /// # Errors
    ///
    /// `EINVAL`: an empty or unaligned range, or a GPU without SVM. `EFAULT`: a hole, or a device
    /// mapping. `EADDRINUSE`: a buffer object is there. `EPERM`: the kernel has no SVM.
    /// `E2BIG`: more than 2044 attributes.
    ///
    /// # Safety
    ///
    /// The caller owns the range, and the GPUs named may reach it.
    pub unsafe fn set_svm_attributes(
        self,
        start: GpuAddr,
        size: u64,
        attributes: &[kfd_ioctl_svm_attribute],
    ) -> Result<(), IoctlError> {
        // SAFETY: the caller lends the range.
        unsafe { self.svm(sys::KFD_IOCTL_SVM_OP_SET_ATTR, start, size, attributes) }.map(drop)
    }

    /// Fills in the values of `attributes` for a range (`SVM`).
    ///
    /// An `ACCESS` query names its GPU in the value, and is answered in the *type*.
    pub fn svm_attributes(
        self,
        start: GpuAddr,
        size: u64,
        attributes: &mut [kfd_ioctl_svm_attribute],
    ) -> Result<(), IoctlError> {
        // SAFETY: a query neither touches the range nor changes who may.
        let answer = unsafe { self.svm(sys::KFD_IOCTL_SVM_OP_GET_ATTR, start, size, attributes) }?;
        let answers = &answer.as_bytes()[size_of::<kfd_ioctl_svm_args>()..];
        attributes.as_mut_bytes().copy_from_slice(answers);
        Ok(())
    }

    /// The attributes follow the arguments in memory, and count in the request number's size.
    ///
    /// # Safety
    ///
    /// That of whichever caller above.
    unsafe fn svm(
        self,
        op: u32,
        start: GpuAddr,
        size: u64,
        attributes: &[kfd_ioctl_svm_attribute],
    ) -> Result<Vec<u64>, IoctlError> {
        let failed = IoctlError::new::<kfd_ioctl_svm_args>;
        let bytes = size_of::<kfd_ioctl_svm_args>() + size_of_val(attributes);
        let request = Request::new(kfd_ioctl_svm_args::REQUEST).with_size(bytes);
        let request = request.ok_or(failed(Errno::E2BIG))?.get();
        let nattr = attributes.len() as u32;
        let args = kfd_ioctl_svm_args { start_addr: start.get(), size, op, nattr, attrs: [] };
        let mut words = vec![0_u64; bytes / size_of::<u64>()];
        let (head, tail) = words.as_mut_bytes().split_at_mut(size_of_val(&args));
        head.copy_from_slice(args.as_bytes());
        tail.copy_from_slice(attributes.as_bytes());
        // SAFETY: `words` is as long as the request says, and the caller vouches for the range.
        unsafe { ioctl::repeat(self.os, self.fd, request, words.as_mut_ptr().cast()) }
            .map_err(failed)?;
        Ok(words)
    }
}
