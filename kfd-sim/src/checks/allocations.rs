//! What a runtime has told of its blocks and launches.

use std::collections::BTreeMap;
use std::ops::Range;

use kfd_hal::{ArgumentUse, Note};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A queue's default argument memory has this many places, so its launches allocate nothing here.
const USUAL_LAUNCHES: usize = 8192;

/// How many buffers a recorded launch's parameters are remembered to have been given in their turn.
const MAX_REPLACED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The runtime's own, which any kernel may reach.
    Internal,
    /// A buffer whose address nobody has seen.
    Private,
    Exposed,
    Freed,
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub(super) range: Range<u64>,
    pub(super) state: State,
    is_pooled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Argument {
    /// The parameter's number and offset, unless the memory is reached through a stored pointer.
    pub(super) parameter: Option<(u32, u32)>,
    pub(super) range: Range<u64>,
    pub(super) usage: ArgumentUse,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Declaration {
    pub(super) kernel: u64,
    pub(super) lds_bytes: u32,
    pub(super) stack_bytes: u32,
    /// Replays with older arguments may still be under way, so a replaced one stays for a while.
    pub(super) arguments: SmallVec<[Argument; 4]>,
}

impl Declaration {
    fn add(&mut self, argument: Argument) {
        self.arguments.retain(|old| *old != argument);
        let is_rival =
            |old: &Argument| old.parameter.is_some() && old.parameter == argument.parameter;
        if self.arguments.iter().filter(|old| is_rival(old)).count() >= MAX_REPLACED
            && let Some(oldest) = self.arguments.iter().position(is_rival)
        {
            self.arguments.remove(oldest);
        }
        self.arguments.push(argument);
    }
}

#[derive(Debug)]
pub(crate) struct Allocations {
    /// By first byte.
    blocks: BTreeMap<u64, Block>,
    /// By the address of their arguments.
    pub(super) launches: FxHashMap<u64, Declaration>,
}

impl Default for Allocations {
    fn default() -> Self {
        let launches = FxHashMap::with_capacity_and_hasher(USUAL_LAUNCHES, Default::default());
        Self { blocks: BTreeMap::new(), launches }
    }
}

impl Allocations {
    /// Returns the bytes whose contents are now unspecified.
    pub(crate) fn note(&mut self, note: Note) -> Option<Range<u64>> {
        let mut set = |address: u64, state| {
            let block = self.blocks.get_mut(&address)?;
            if state != State::Exposed || block.state == State::Private {
                block.state = state;
            }
            Some(block.clone())
        };
        match note {
            Note::Buffer(address) => return set(address.get(), State::Private).map(|it| it.range),
            Note::Exposed(address) => drop(set(address.get(), State::Exposed)),
            // Any other leaves the page table, which then knows of it.
            Note::Freed(address) if !set(address.get(), State::Freed)?.is_pooled => {
                self.blocks.remove(&address.get());
            }
            Note::Allocated { address, bytes, is_pooled } => {
                let range = address.get()..address.get().saturating_add(bytes);
                self.blocks.insert(range.start, Block { range, state: State::Internal, is_pooled });
            }
            Note::Launch { arguments, kernel } => {
                let declaration = self.launches.entry(arguments.get()).or_default();
                declaration.arguments.clear();
                (declaration.kernel, declaration.lds_bytes, declaration.stack_bytes) =
                    (kernel.get(), 0, 0);
            }
            Note::Sizes { arguments, lds_bytes, stack_bytes } => {
                let declaration = self.launches.get_mut(&arguments.get())?;
                declaration.lds_bytes = declaration.lds_bytes.max(lds_bytes);
                declaration.stack_bytes = declaration.stack_bytes.max(stack_bytes);
            }
            Note::Argument { arguments, index, offset, address, bytes, usage } => {
                let parameter = (index != u32::MAX).then_some((index, offset));
                let range = address.get()..address.get().saturating_add(bytes);
                self.launches.get_mut(&arguments.get())?.add(Argument { parameter, range, usage });
            }
            _ => {}
        }
        None
    }

    /// The driver has freed the memory at these addresses.
    pub(crate) fn forget(&mut self, range: Range<u64>) {
        while let Some((&start, _)) = self.blocks.range(range.clone()).next() {
            self.blocks.remove(&start);
        }
    }

    /// The last block that starts at or before `address`, and the next, among those in `within`.
    pub(super) fn around(&self, address: u64, within: &Range<u64>) -> [Option<&Block>; 2] {
        let before = self.blocks.range(within.start..=address).next_back();
        let after = self.blocks.range(address..within.end).find(|(start, _)| **start > address);
        [before, after].map(|found| found.map(|(_, block)| block))
    }
}
