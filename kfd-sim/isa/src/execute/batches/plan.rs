//! Dividing a block into runs of instructions that the checks can judge as a whole.

use std::cell::RefCell;
use std::ops::Range;

use crate::check::waits::Wait;
use crate::check::{RegisterSet, Step};
use crate::execute::Programs;
use crate::instruction::{CrossLane, Op};
use crate::observer::sweep::{Sweep, plain_accesses};
use crate::registers::{Span, sgpr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Waits, and instructions that only change registers.
    Arithmetic,
    /// Plain loads, of which none needs what another loads.
    Loads,
    /// One plain store.
    Store,
    /// Any other instruction.
    Other,
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub(crate) kind: Kind,
    pub(crate) steps: Range<usize>,
    /// Its place among the block's instructions, which leave out those that do nothing.
    pub(crate) instructions: Range<usize>,
    pub(crate) programs: Programs,
    /// All that it may read or write.
    pub(crate) named: RegisterSet,
    /// After each wait: what it and the earlier ones come to, and what is used before the next.
    pub(crate) stages: Vec<(Wait, RegisterSet)>,
    pub(crate) sweeps: RefCell<Vec<Sweep>>,
    loaded: RegisterSet,
}

fn kind(step: &Step) -> Kind {
    let at = &step.instruction;
    match at.op {
        _ if step.polls || step.synchronises != [None; 2] => Kind::Other,
        _ if step.counting.is_some() => match plain_accesses(&at.op, at.pc) {
            Some((_, true, _)) => Kind::Store,
            Some(_) => Kind::Loads,
            None => Kind::Other,
        },
        // It reaches registers that it does not name.
        Op::CrossLane(CrossLane::MoveRelative { .. }) => Kind::Other,
        Op::Nothing
        | Op::Scalar(_)
        | Op::ScalarExec { .. }
        | Op::Uniform(_)
        | Op::Vector(_)
        | Op::Permuted(..)
        | Op::CrossLane(_)
        | Op::Conversion(_)
        | Op::Matrix(_)
        | Op::Branch { .. } => Kind::Arithmetic,
        _ => Kind::Other,
    }
}

impl Batch {
    fn new(kind: Kind, step: usize, instruction: usize) -> Self {
        let mut named = RegisterSet::default();
        if kind == Kind::Arithmetic {
            named.extend([Span::scalar(sgpr::SCC, 1), Span::scalar(sgpr::VCC, 2)]);
        }
        Self {
            kind,
            steps: step..step,
            instructions: instruction..instruction,
            programs: Programs::default(),
            named,
            stages: vec![(Wait::NONE, RegisterSet::default())],
            sweeps: RefCell::default(),
            loaded: RegisterSet::default(),
        }
    }

    fn takes(&self, step: &Step, kind: Kind) -> bool {
        let is_hint = kind == Kind::Arithmetic
            && matches!(step.instruction.op, Op::Nothing)
            && step.wait.is_none()
            && step.named.is_empty();
        let mut needed = step.used().chain([Span::scalar(sgpr::EXEC, 2)]);
        match (self.kind, kind) {
            (Kind::Arithmetic, Kind::Arithmetic) => true,
            (Kind::Loads, Kind::Loads) => !needed.any(|span| self.loaded.overlaps(span)),
            _ => is_hint,
        }
    }

    fn add(&mut self, step: &Step) {
        let at = &step.instruction;
        self.steps.end += 1;
        self.instructions.end += usize::from(!matches!(at.op, Op::Nothing));
        if let Some(wait) = step.wait {
            return self.stages.push((self.wait().and(wait), RegisterSet::default()));
        }
        self.named.extend(step.named.iter().copied());
        self.stages.last_mut().into_iter().for_each(|(_, used)| used.extend(step.used()));
        self.loaded.extend(step.counting.and_then(|it| it.result));
        let Some((base, writes, parts)) = plain_accesses(&at.op, at.pc) else { return };
        let sweeps = self.sweeps.get_mut();
        for part in parts {
            let known = sweeps.iter().position(|it| it.base == base && !writes);
            let index = known.unwrap_or_else(|| {
                sweeps.push(Sweep::new(base, writes));
                sweeps.len() - 1
            });
            sweeps[index].add(part);
        }
    }

    /// What all its waits come to.
    #[inline]
    pub(crate) fn wait(&self) -> Wait {
        self.stages.last().map_or(Wait::NONE, |it| it.0)
    }
}

/// A block's instructions, as the checks want them.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) steps: Box<[Step]>,
    pub(crate) batches: Box<[Batch]>,
}

impl Plan {
    pub(crate) fn new(steps: Box<[Step]>) -> Self {
        let mut batches: Vec<Batch> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (kind, last) = (kind(step), batches.last());
            if !last.is_some_and(|batch| batch.takes(step, kind)) {
                batches.push(Batch::new(kind, index, last.map_or(0, |it| it.instructions.end)));
            }
            batches.last_mut().into_iter().for_each(|batch| batch.add(step));
        }
        Self { steps, batches: batches.into() }
    }
}
