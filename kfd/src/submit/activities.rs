//! What a timeline calls each kind of work.

use alloc::format;
use alloc::string::{String, ToString};

use crate::code::grid::Grid;
use crate::code::kernel::KernelState;
use crate::engine::command::Command;
use crate::memory::region::Region;
use crate::profile::log::Activity;
use crate::profile::timeline::SpanKind;
use crate::sync::uses::Access;

pub(super) fn launch(kernel: &KernelState, grid: &Grid) -> Activity {
    let ([x, y, z], [width, height, depth]) =
        (grid.part.map_or(grid.groups, |it| it.1), grid.block);
    let details = format!("groups={x},{y},{z} block={width},{height},{depth}");
    Activity::new(SpanKind::Launch, &kernel.name().to_string(), details)
}

pub(super) fn wait(what: &str) -> Activity {
    Activity::new(SpanKind::Wait, "wait", format!("for={what}"))
}

pub(super) fn batch() -> Activity {
    Activity::new(SpanKind::Batch, "batch", String::new())
}

/// `None` for what takes no time to speak of.
pub(super) fn command(command: Command<'_>, uses: &[(&Region, Access)]) -> Option<Activity> {
    let (name, to) = match (command, uses) {
        (Command::Poll(..), _) => return Some(wait("memory")),
        (Command::Await(..), _) => return Some(wait("signal")),
        (_, [(to, _), _]) => ("copy", to),
        (Command::Copy { .. } | Command::Fill { .. } | Command::Blit { .. }, [(to, _)]) => {
            ("fill", to)
        }
        _ => return None,
    };
    Some(Activity::new(SpanKind::Copy, name, format!("bytes={}", to.bytes)))
}
