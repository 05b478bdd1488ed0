//! A batch as an AQL queue runs it: each command is copied into the ring.

use alloc::vec::Vec;
use core::ops::Range;

use crate::engine::aql::{Dispatch, Work};
use crate::engine::launch::ScratchNeed;

enum Step {
    Dispatch(Dispatch),
    /// In [`Steps::packets`].
    Pm4(Range<usize>),
}

#[derive(Default)]
pub(crate) struct Steps {
    /// With each, whether it waits for those before it.
    list: Vec<(Step, bool)>,
    packets: Vec<u32>,
    /// For each launch, its index in `list`.
    launches: Vec<usize>,
    /// What serves them all.
    pub(super) scratch: Option<ScratchNeed>,
}

impl Steps {
    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    pub(super) fn get(&self, index: usize) -> (Work<'_>, bool) {
        match &self.list[index] {
            (Step::Dispatch(dispatch), ordered) => (Work::Dispatch(dispatch), *ordered),
            (Step::Pm4(range), ordered) => (Work::Pm4(&self.packets[range.clone()]), *ordered),
        }
    }

    pub(super) fn push(&mut self, work: Work<'_>, ordered: bool) {
        let step = match work {
            Work::Dispatch(dispatch) => Step::Dispatch(*dispatch),
            Work::Pm4(packets) => {
                self.packets.extend_from_slice(packets);
                Step::Pm4(self.packets.len() - packets.len()..self.packets.len())
            }
        };
        self.list.push((step, ordered));
    }

    pub(super) fn push_launch(
        &mut self,
        dispatch: &Dispatch,
        need: Option<ScratchNeed>,
        ordered: bool,
    ) {
        self.launches.push(self.list.len());
        self.push(Work::Dispatch(dispatch), ordered);
        self.scratch = self.scratch.into_iter().chain(need).reduce(ScratchNeed::union);
    }

    pub(super) fn replace_launch(&mut self, launch: usize, dispatch: Dispatch) {
        self.list[self.launches[launch]].0 = Step::Dispatch(dispatch);
    }
}
