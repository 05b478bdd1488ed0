//! What every `Context` of a process shares. It goes when the last handle does.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};

use kfd_hal::Os;

use super::device::DeviceState;
use crate::driver::startup;
use crate::error::Result;
use crate::lock::Mutex;
use crate::memory::allocator::Allocator;
use crate::rank::Rank;
use crate::sync::waiter::Waiter;
use crate::transfer::Settings;

pub(super) struct Process {
    pub(super) devices: Mutex<Box<[Weak<DeviceState>]>>,
    pub(super) settings: Box<[Arc<Settings>]>,
    #[cfg(feature = "std")]
    pub(super) reactor: super::completion::reactor::Handle,
    // Last: it keeps the `Os` alive for the fields above.
    pub(super) allocator: Arc<Allocator>,
}

/// An argument list keeps its memory, and so the allocator, after the last handle has gone.
#[derive(Default)]
struct Live {
    process: Weak<Process>,
    allocator: Weak<Allocator>,
}

impl Process {
    /// This process's state. `xnack` sets the mode, or leaves it.
    pub(super) fn open(os: Arc<dyn Os>, xnack: Option<bool>) -> Result<Arc<Self>> {
        startup::open(os, xnack, |live: &mut Live, connection, driver| {
            let process = live.process.upgrade().unwrap_or_else(|| {
                let new = || Arc::new(Allocator::new(Waiter::new(connection, driver.clone())));
                Arc::new(Self {
                    devices: Mutex::new(
                        Rank::Devices,
                        driver.gpus.iter().map(|_| Weak::new()).collect(),
                    ),
                    settings: driver.gpus.iter().map(|_| Arc::default()).collect(),
                    #[cfg(feature = "std")]
                    reactor: Default::default(),
                    allocator: live.allocator.upgrade().unwrap_or_else(new),
                })
            });
            live.process = Arc::downgrade(&process);
            live.allocator = Arc::downgrade(&process.allocator);
            process
        })
    }

    #[inline]
    pub(super) fn waiter(&self) -> &Waiter {
        &self.allocator.waiter
    }
}
