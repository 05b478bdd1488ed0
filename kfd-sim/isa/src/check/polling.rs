//! Telling a load that waits for a flag from one that reads data.
//!
//! In LDS, and at workgroup scope on GFX9, an atomic load is the same instruction as a plain one. But
//! a compiler hoists a plain load out of a loop that computes no address and stores nothing.

use zerocopy::IntoBytes;

use crate::chip::Chip;
use crate::decode::decode;
use crate::instruction::{Action, Condition, Control, Instruction, MAX_DWORDS, Op};
use crate::observer::Observer;

/// How many instructions are looked at, on all paths together.
const REACH: u32 = 96;

/// What a loop may do beside loading and branching: compare, and keep its lanes' masks.
const IDLE_STEMS: [&str; 14] = [
    "and",
    "andn2",
    "bfe",
    "bitcmp0",
    "bitcmp1",
    "cmp",
    "cmpk",
    "cmpx",
    "cndmask",
    "cselect",
    "mov",
    "or",
    "readfirstlane",
    "xor",
];

fn is_small_load(at: &Instruction) -> bool {
    matches!(&at.op, Op::Memory(memory)
        if matches!(memory.action, Action::Load { .. }) && memory.bytes <= 8 && memory.second.is_none())
}

struct Search<'a> {
    decoding: (&'static Chip, bool),
    code: &'a mut dyn Observer,
    /// The instructions that lead to the one at hand, and whether each loads.
    path: Vec<(u64, bool)>,
    left: u32,
}

impl Search<'_> {
    fn finds_loop(&mut self, pc: u64) -> bool {
        if let Some(start) = self.path.iter().position(|&(earlier, _)| earlier == pc) {
            return self.path[start..].iter().any(|&(_, loads)| loads);
        }
        let mut words = [0; MAX_DWORDS];
        if self.left == 0 || !self.code.peek(pc, words.as_mut_bytes()) {
            return false;
        }
        self.left -= 1;
        let at = decode(self.decoding.0, self.decoding.1, pc, words);
        let next = Some(pc.wrapping_add(4 * u64::from(at.dwords)));
        let stem = at.name.trim_start_matches("v_dual").split('_').nth(1).unwrap_or_default();
        let successors = match at.op {
            Op::Branch { condition: Condition::Always, target } => [Some(target), None],
            Op::Branch { target, .. } => [Some(target), next],
            Op::Nothing | Op::Cache(_) | Op::Control(Control::Sleep) => [next, None],
            _ if is_small_load(&at) || IDLE_STEMS.contains(&stem) => [next, None],
            _ => return false,
        };
        self.path.push((pc, is_small_load(&at)));
        let found = successors.into_iter().flatten().any(|pc| self.finds_loop(pc));
        self.path.pop();
        found
    }
}

/// Whether `at` is a load in such a loop, or leads straight to one as its first round.
pub(super) fn polls(
    decoding: (&'static Chip, bool),
    at: &Instruction,
    code: &mut dyn Observer,
) -> bool {
    is_small_load(at) && Search { decoding, code, path: Vec::new(), left: REACH }.finds_loop(at.pc)
}
