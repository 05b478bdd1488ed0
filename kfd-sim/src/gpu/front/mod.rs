//! The front ends: one for each kind of packet that a ring may hold.

mod pm4;
mod sdma;

pub(super) use pm4::CommandProcessor;
pub(super) use sdma::SdmaEngine;
