//! Finding what hardware would let pass.
//!
//! The model's memory is always coherent, so results are right whatever the client forgets. These
//! watch the traffic beside it, and say when hardware could have given other results. Each has a
//! bounded memory: it may miss a hazard, but should not invent one.

mod caches;
mod hdp;
mod races;
mod unreleased;
mod xccs;

pub(crate) use caches::{Caches, Level, Purpose, Reader};
pub(crate) use hdp::Hdp;
pub(crate) use races::{Races, Work};
pub(crate) use unreleased::{Unreleased, Writes};
pub(crate) use xccs::{MAX_XCCS, Xccs};
