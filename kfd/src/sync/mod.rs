//! Who waits for what.

pub(crate) mod event;
pub(crate) mod fence;
pub(crate) mod replays;
pub(crate) mod signal;
pub(crate) mod timeline;
pub(crate) mod uses;
pub(crate) mod wait;
pub(crate) mod wakeup;
