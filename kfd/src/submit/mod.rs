//! From checked work to packets in a ring.
//!
//! Invariants:
//! - Every submission is [`ready`](channel::Channel::ready); then gets its waits and its room,
//!   which may block or fail; and then is committed, which does neither and alone stores marks.
//! - A commit stores the marks, then the timeline's latest value, and then rings the doorbell.
//! - Enqueued launches share the value of the submission that ends their run.
//! - Whatever a submission must wait for is in the ring before it.
//! - A launch through the shortcut is the one that the general path would have submitted. A
//!   repeat is too, but for the registers and marks that the launch before it has left.
//! - A batch links memory only once the command that names it has been recorded.
//! - The host never changes packets or arguments that a GPU may be reading.
//!
//! Locks: `Scratch` and `QueueServices`. A queue and a batch are each behind `&mut`, and need none.

mod activities;
pub(crate) mod batch;
pub(crate) mod channel;
pub(crate) mod commands;
mod launch;
pub(crate) mod options;
pub(crate) mod pitched;
pub(crate) mod queue;
mod repeat;
mod scratch;
mod services;
mod shortcut;
pub(crate) mod signal;
pub(crate) mod uses;
