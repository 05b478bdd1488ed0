//! Recording commands once, changing them, and replaying them.

mod arena;
mod edits;
pub(crate) mod launches;
pub(crate) mod recording;
mod replay;
mod retained;
mod stamps;
mod steps;
