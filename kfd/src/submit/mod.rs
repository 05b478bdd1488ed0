//! From checked work to packets in a ring.
//!
//! Invariants:
//! - Every submission is [`ready`](channel::Channel::ready), then
//!   [`prepare`](channel::Channel::prepare), which may block or fail, then
//!   [`commit`](channel::Submission::commit), which does neither and is alone in storing marks.
//! - `commit` stores the marks, then the timeline's latest value, and then rings the doorbell.
//! - Whatever a submission must wait for is in the ring before it.
//! - A batch links memory only once the command that names it has been recorded.
//! - The host never changes packets or arguments that a GPU may be reading.
//!
//! Locks: `Scratch`. A queue and a batch are each behind `&mut`, and need none.

mod argument_ring;
pub(crate) mod batch;
pub(crate) mod channel;
pub(crate) mod commands;
mod launch;
pub(crate) mod options;
pub(crate) mod queue;
mod ring;
mod scratch;
pub(crate) mod signal;
pub(crate) mod uses;
