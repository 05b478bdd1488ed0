//! Graphs, which run as batches.

use std::collections::hash_map::{Entry, HashMap};
use std::mem::discriminant;
use std::sync::{Arc, Mutex};

use kfd::loader::ArgumentKind;
use kfd::{Batch, GpuAddr, LaunchId};

use crate::error::{Result, ensure, unpoisoned};
use crate::gpu::Gpu;
use crate::queues::QueueUser;
use crate::stream::Stream;
use crate::sys::*;
use crate::work::{Command, Launch, Mark, Replay, Work};

#[derive(Clone)]
pub(crate) struct Graph {
    pub(crate) gpu: &'static Gpu,
    pub(crate) nodes: Arc<[Work]>,
}

/// Commands that follow each other with nothing between them.
struct Run {
    commands: Vec<Command>,
    /// By hardware queue, since a batch belongs to one.
    batches: Mutex<HashMap<u64, Recorded>>,
}

struct Recorded {
    batch: Batch,
    /// One for each command.
    launches: Vec<Option<LaunchId>>,
}

impl Replay for Run {
    fn replay(&self, user: &QueueUser) -> kfd::Result<()> {
        let mut batches = unpoisoned(self.batches.lock());
        let recorded = match batches.entry(user.queue_id()) {
            Entry::Occupied(recorded) => recorded.into_mut(),
            Entry::Vacant(place) => {
                let mut batch = user.submit(|queue| Ok(queue.batch()))?;
                let launches = self.commands.iter().map(|command| command.record(&mut batch));
                let launches = launches.collect::<kfd::Result<_>>()?;
                place.insert(Recorded { batch, launches })
            }
        };
        user.submit(|queue| queue.submit(&mut recorded.batch)).map(drop)
    }
}

impl Run {
    /// Takes over those batches of `old` that can be edited into this run. A launch of `old` that
    /// is still in a backlog records it again.
    fn inherit(&self, old: &Self) {
        let mut batches = std::mem::take(&mut *unpoisoned(old.batches.lock()));
        batches.retain(|_, Recorded { batch, launches }| {
            let mut changes = old.commands.iter().zip(&self.commands).zip(launches);
            changes.all(|((old, new), id)| match (old, new, id) {
                (Command::Launch(old), Command::Launch(new), Some(id)) => {
                    Arc::ptr_eq(&old.function, &new.function)
                        && edit(batch, *id, old, new).is_some()
                }
                _ => is_same_transfer(old, new),
            })
        });
        *unpoisoned(self.batches.lock()) = batches;
    }
}

fn is_same_transfer(old: &Command, new: &Command) -> bool {
    let operands = |command: &Command| match command {
        Command::Copy { to, rows, from, from_pitch } => {
            Some((to.address(), *rows, Some((from.address(), *from_pitch)), None))
        }
        Command::Fill { to, rows, pattern } => Some((to.address(), *rows, None, Some(*pattern))),
        Command::Launch(_) => None,
    };
    operands(old).is_some_and(|old| Some(old) == operands(new))
}

/// `None` if the batch cannot take the change.
fn edit(batch: &mut Batch, id: LaunchId, old: &Launch, new: &Launch) -> Option<()> {
    for (index, slot) in new.function.kernel.parameters()?.iter().enumerate() {
        let range = slot.offset as usize..(slot.offset + slot.size) as usize;
        let value = &new.arguments[range.clone()];
        if *value != old.arguments[range] {
            // SAFETY: the launch becomes one that the program has asked for.
            unsafe {
                match slot.kind {
                    ArgumentKind::ByValue => batch.set_argument_bytes(id, index, value),
                    _ => {
                        let address = u64::from_ne_bytes(value.try_into().ok()?);
                        batch.set_argument(id, index, GpuAddr::new(address))
                    }
                }
            }
            .ok()?;
        }
    }
    // SAFETY: as above.
    (old.grid == new.grid || unsafe { batch.set_grid(id, new.grid) }.is_ok()).then_some(())
}

enum Step {
    Run(Arc<Run>),
    Other(Work),
}

/// What `hipGraphInstantiate` makes.
pub(crate) struct Executable(Mutex<State>);

struct State {
    graph: Graph,
    steps: Vec<Step>,
    /// The end of its latest launch, which the next must follow even on another stream.
    latest: Option<(u64, Mark)>,
}

fn steps(graph: &Graph) -> Vec<Step> {
    let command = |node: &Work| match node {
        Work::Command(command) => Some(command.clone()),
        _ => None,
    };
    let nodes: Vec<_> = graph.nodes.iter().filter(|it| !matches!(it, Work::Keep(_))).collect();
    let runs = nodes.chunk_by(|a, b| matches!((a, b), (Work::Command(_), Work::Command(_))));
    let step = |run: &[&Work]| match run.iter().map(|node| command(node)).collect() {
        Some(commands) => Step::Run(Arc::new(Run { commands, batches: Mutex::default() })),
        None => Step::Other(run[0].clone()),
    };
    runs.map(step).collect()
}

impl Executable {
    pub(crate) fn new(graph: &Graph) -> Self {
        Self(Mutex::new(State { steps: steps(graph), graph: graph.clone(), latest: None }))
    }

    pub(crate) fn gpu(&self) -> &'static Gpu {
        unpoisoned(self.0.lock()).graph.gpu
    }

    pub(crate) fn launch(&self, stream: &Arc<Stream>) -> Result {
        let mut state = unpoisoned(self.0.lock());
        ensure(stream.gpu.ordinal == state.graph.gpu.ordinal, hipErrorInvalidDevice)?;
        if stream.capture().is_some() {
            return state.graph.nodes.iter().try_for_each(|node| stream.submit(node.clone()));
        }
        if let Some((_, end)) = state.latest.clone().filter(|(id, _)| *id != stream.id) {
            stream.submit(Work::Wait(end))?;
        }
        for step in &state.steps {
            stream.submit(match step {
                Step::Run(run) => Work::Replay(run.clone()),
                Step::Other(work) => work.clone(),
            })?;
        }
        // The graph may be destroyed while these are in a backlog.
        let mut kept = state.graph.nodes.iter().filter(|node| matches!(node, Work::Keep(_)));
        kept.try_for_each(|memory| stream.submit(memory.clone()))?;
        state.latest = Some((stream.id, stream.mark()?));
        Ok(())
    }

    /// Takes the parameters of a graph of the same shape, for later launches.
    pub(crate) fn update(&self, graph: &Graph) -> hipGraphExecUpdateResult {
        let mut state = unpoisoned(self.0.lock());
        let kind = |node: &Work| match node {
            Work::Command(command) => (discriminant(node), Some(discriminant(command))),
            _ => (discriminant(node), None),
        };
        if graph.nodes.len() != state.graph.nodes.len() {
            return hipGraphExecUpdateErrorTopologyChanged;
        }
        if !graph.nodes.iter().map(kind).eq(state.graph.nodes.iter().map(kind)) {
            return hipGraphExecUpdateErrorNodeTypeChanged;
        }
        if graph.gpu.ordinal != state.graph.gpu.ordinal {
            return hipGraphExecUpdateErrorUnsupportedFunctionChange;
        }
        let steps = steps(graph);
        for pair in steps.iter().zip(&state.steps) {
            if let (Step::Run(new), Step::Run(old)) = pair {
                new.inherit(old);
            }
        }
        (state.steps, state.graph) = (steps, graph.clone());
        hipGraphExecUpdateSuccess
    }
}
