//! A hostile GPU program against the host-call server. The device and the properties are
//! `kfd_hostcall::__private::drive`, which needs the crate's private layouts.

#![no_main]

use kfd_hostcall::__private::drive as run;

kfd_fuzz::target!(run, seeds);

/// The first byte picks printf, GCC's ring, one of the two RPC layouts, or one of ROCm's buffers.
fn seeds() -> Vec<Vec<u8>> {
    (0..6).map(|service| [&[service][..], b"%-*.3s %#llx %a\n"].concat()).collect()
}
