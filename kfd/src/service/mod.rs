//! The memory behind a kernel's `printf`, `assert` and `malloc`. `kfd-hostcall` has the protocols.
//!
//! Invariants:
//! - Nothing here is allocated until a kernel that declares it is looked up or launched.
//! - The buffers are a queue's own, so what its stopped waves held goes with it.
//! - A wave, or for a printf buffer its queue, goes on only once the text has been written. So all
//!   text is out before the launch's fence.
//! - What a GPU writes is never trusted. A call that cannot be served stops its queue.
//!
//! Locks: `Server`, which is held while text is written and memory allocated; and `DeviceHeap`.

pub(crate) mod calls;
pub(crate) mod heap;
pub(crate) mod prints;

/// Without the feature, no kernel that declares a service can be looked up. Testing this constant
/// too keeps the services' code out of such a program.
pub(crate) const ARE_BUILT: bool = cfg!(feature = "services");
