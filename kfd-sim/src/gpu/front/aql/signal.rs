//! Firmware's accesses to an `amd_signal_t`.

use std::mem::offset_of;

use kfd_aql::layout::amd_signal_t;

use crate::gpu::Step;
use crate::gpu::port::{Port, Route};
use crate::gpu::transfer::aligned;

#[derive(Clone, Copy, Debug)]
pub(super) struct Signal(u64);

impl Signal {
    /// `None` for the null handle.
    pub(super) fn at(handle: u64) -> Step<Option<Self>> {
        let address = aligned("the signal", handle, align_of::<amd_signal_t>())?;
        Ok((address != 0).then_some(Self(address)))
    }

    fn read(self, port: &mut Port<'_>, offset: usize, size: usize) -> Step<u64> {
        port.read_word(Route::Unwatched, self.0 + offset as u64, size)
    }

    pub(super) fn value(self, port: &mut Port<'_>) -> Step<i64> {
        Ok(self.read(port, offset_of!(amd_signal_t, payload), 8)? as i64)
    }

    pub(super) fn stamp(self, port: &mut Port<'_>, start: u64, end: u64) -> Step {
        let fields =
            [(offset_of!(amd_signal_t, start_ts), start), (offset_of!(amd_signal_t, end_ts), end)];
        fields.into_iter().try_for_each(|(offset, time)| {
            port.write_word(Route::Unwatched, self.0 + offset as u64, 8, time)
        })
    }

    /// Changes the value, and raises the signal's event if it has one.
    pub(super) fn change(self, port: &mut Port<'_>, new: &dyn Fn(u64) -> u64) -> Step {
        // The host may reuse the signal as soon as it sees the value.
        let mailbox = self.read(port, offset_of!(amd_signal_t, event_mailbox_ptr), 8)?;
        let event = self.read(port, offset_of!(amd_signal_t, event_id), 4)?;
        let value = self.0 + offset_of!(amd_signal_t, payload) as u64;
        port.update(Route::Unwatched, value, 8, true, new)?;
        if mailbox != 0 {
            port.write_word(Route::Unwatched, aligned("the mailbox", mailbox, 8)?, 8, event)?;
            port.gpus.host.interrupt(event as u32);
        }
        Ok(())
    }
}
