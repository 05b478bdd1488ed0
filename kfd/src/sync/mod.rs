//! Who waits for what, and what was lost.
//!
//! Invariants:
//! - A *mark* says that a submission uses some memory. It is stored only once nothing can stop that
//!   submission, so whoever sees it may wait for it, and a refused call leaves none.
//! - A submission's waits are fixed before its marks are visible, so waits form no cycle.
//! - A timeline belongs to one queue. Once broken it stays so, and it keeps its cause for as long
//!   as a fence or a mark refers to it; nothing else remembers the loss.
//! - Whatever spares a later submission its checks (owning an access, a neighbour's `checked`) is
//!   stored only when it is true already, and is gone by the time a conflicting call returns.
//! - Batches never refer to each other.
//! - A queue that stalls on lost work is stopped too, and a queue is stopped before its work counts
//!   as lost, so memory that lost work used is idle.
//!
//! Locks: `FaultLog`, `UseRecord`, `BatchRecord`, `Timelines`, `SignalEvents`, `CodeMap`, `Loss`,
//! `ServiceList`.
//! `tests/loom_uses` checks `timeline`, `waits`, `uses` and `batch_uses` as they are.

pub(crate) mod batch_record;
pub(crate) mod batch_uses;
pub(crate) mod counter;
pub(crate) mod fault_log;
pub(crate) mod ranges;
pub(crate) mod services;
pub(crate) mod timeline;
pub(crate) mod timelines;
pub(crate) mod uses;
pub(crate) mod waiter;
pub(crate) mod waits;
