//! ioctl request numbers.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The argument of one ioctl, bound to its request number.
///
/// ```
/// # use kfd_abi::{Ioctl, ioctl::kfd_ioctl_create_queue_args};
/// assert_eq!(kfd_ioctl_create_queue_args::REQUEST, 0xC060_4B02);
/// assert_eq!(kfd_ioctl_create_queue_args::NAME, "AMDKFD_IOC_CREATE_QUEUE");
/// ```
pub trait Ioctl: FromBytes + IntoBytes + Immutable + KnownLayout + Copy + fmt::Debug {
    /// The request, whose size field is that of `Self`.
    const REQUEST: u32;
    /// The request's name in C.
    const NAME: &'static str;
}

/// A request number taken apart, in the encoding of x86-64, AArch64 and RISC-V.
///
/// ```
/// # use kfd_abi::{Request, ioctl};
/// // The SVM request carries its attributes in its size.
/// let svm = Request::new(ioctl::AMDKFD_IOC_SVM);
/// let with_two = svm.with_size(svm.size() + 2 * 8).unwrap();
/// assert_eq!((with_two.group(), with_two.number(), with_two.size()), (b'K', 0x20, 40));
/// assert_eq!(ioctl::name(with_two.get()), Some("AMDKFD_IOC_SVM"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(u32);

// The fields of `_IOC` in Linux's `asm-generic/ioctl.h`.
const GROUP_SHIFT: u32 = 8;
const SIZE_SHIFT: u32 = 16;
const WRITE: u32 = 1 << 30;
const READ: u32 = 2 << 30;

impl Request {
    /// The largest argument that a request can describe, in bytes.
    pub const MAX_SIZE: usize = (1 << 14) - 1;

    /// The request with these bits.
    pub const fn new(request: u32) -> Self {
        Self(request)
    }

    /// The bits to pass to `ioctl`.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The command's number within its driver.
    pub const fn number(self) -> u8 {
        self.0 as u8
    }

    /// The driver's letter: `b'K'` for KFD, `b'd'` for DRM.
    pub const fn group(self) -> u8 {
        (self.0 >> GROUP_SHIFT) as u8
    }

    /// The argument's size in bytes.
    pub const fn size(self) -> usize {
        (self.0 >> SIZE_SHIFT) as usize & Self::MAX_SIZE
    }

    /// Whether the kernel reads the argument (`_IOC_WRITE`).
    pub const fn has_input(self) -> bool {
        self.0 & WRITE != 0
    }

    /// Whether the kernel writes the argument back (`_IOC_READ`).
    pub const fn has_output(self) -> bool {
        self.0 & READ != 0
    }

    /// The same command with another size; `None` above [`MAX_SIZE`](Self::MAX_SIZE).
    pub const fn with_size(self, size: usize) -> Option<Self> {
        if size > Self::MAX_SIZE {
            return None;
        }
        Some(Self(self.0 & !((Self::MAX_SIZE as u32) << SIZE_SHIFT) | (size as u32) << SIZE_SHIFT))
    }

    pub(crate) fn name_in(self, requests: &[(u32, &'static str)]) -> Option<&'static str> {
        let command = |request: Self| (request.group(), request.number());
        requests.iter().find(|known| command(Self(known.0)) == command(self)).map(|known| known.1)
    }
}
