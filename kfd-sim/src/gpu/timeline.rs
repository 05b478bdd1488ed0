//! Tells `kfd sim --timeline` what each queue does. `session/timeline.rs` has the format.

use std::fmt;

use super::Gpus;
use super::plan::Grid;
use super::queue::{Pace, Queue, Turn};
use crate::sync::lock;

/// The packets that stall a queue until something else has happened.
const WAITS: [&str; 3] = ["WAIT_REG_MEM", "POLL_REGMEM", "BARRIER"];

/// The same in every process.
fn now() -> u128 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    std::time::Duration::try_from(time).unwrap_or_default().as_nanos()
}

fn say(gpus: &Gpus, queue: &Queue, id: u64, time: u128, rest: fmt::Arguments<'_>) {
    if let Some(sink) = &gpus.options().timeline {
        let (process, gpu, queue) = (std::process::id(), queue.gpu, queue.id);
        sink(&format!("{process}\t{gpu}\t{queue}\t{id}\t{time}\t{rest}\n"));
    }
}

fn begin(turn: &Turn<'_>, id: u64, time: u128, what: fmt::Arguments<'_>) {
    let engine = if turn.queue.is_compute { "compute" } else { "SDMA" };
    say(turn.port.gpus, turn.queue, id, time, format_args!("{engine}\t{what}"));
}

pub(super) fn begin_launch(turn: &Turn<'_>, id: u64, kernel: &str, grid: &Grid) {
    if turn.port.gpus.options().timeline.is_some() {
        let [x, y, z] = std::array::from_fn(|axis| grid.end[axis] - grid.start[axis]);
        let ([width, height, depth], kernel) = (grid.block, kernel.escape_debug());
        begin(
            turn,
            id,
            now(),
            format_args!("launch\t{kernel}\tgroups={x},{y},{z} block={width},{height},{depth}"),
        );
    }
}

/// Comes before anything that tells the client so, which may then exit.
pub(super) fn end(gpus: &Gpus, queue: &Queue, id: u64) {
    if gpus.options().timeline.is_some() {
        say(gpus, queue, id, now(), format_args!(""));
    }
}

/// Finds a queue's copies and waits in the steps of its engine.
#[derive(Debug, Default)]
pub(super) struct Steps {
    /// Its id, and its bytes so far.
    copy: Option<(u64, u64)>,
    wait: Option<u64>,
}

impl Steps {
    pub(super) fn watch<E>(
        &mut self,
        turn: &mut Turn<'_>,
        step: impl FnOnce(&mut Turn<'_>) -> Result<Pace, E>,
    ) -> Result<Pace, E> {
        let (gpus, queue) = (turn.port.gpus, turn.queue);
        if gpus.options().timeline.is_none() {
            return step(turn);
        }
        let moved = |turn: &Turn<'_>| turn.done.sdma_bytes + turn.done.cp_dma_bytes;
        let (started, before, is_idle) = (now(), moved(turn), lock(&queue.launches).is_empty());
        let pace = step(turn)?;
        let new = |what| {
            let id = turn.port.device.races.tick();
            begin(turn, id, started, format_args!("{what}\t{what}\t"));
            id
        };

        let bytes = moved(turn).saturating_sub(before);
        self.copy = (bytes != 0).then(|| {
            let (id, earlier) = self.copy.unwrap_or_else(|| (new("copy"), 0));
            say(gpus, queue, id, now(), format_args!("bytes={}", earlier + bytes));
            (id, earlier + bytes)
        });
        // A queue that waits for its own kernels is busy.
        let is_wait = turn.place.is_some_and(|at| WAITS.iter().any(|it| at.name.starts_with(it)));
        if pace == Pace::Blocked && is_wait && is_idle {
            self.wait.get_or_insert_with(|| new("wait"));
        } else if let Some(id) = self.wait.take() {
            say(gpus, queue, id, started, format_args!(""));
        }
        Ok(pace)
    }
}
