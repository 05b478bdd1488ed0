//! The front ends: one for each kind of packet that a ring may hold.

mod aql;
mod pm4;
mod rectangle;
mod sdma;

pub(super) use aql::{Notice, PacketError, PacketProcessor, QueueState};
pub(super) use pm4::CommandProcessor;
pub(super) use sdma::SdmaEngine;
