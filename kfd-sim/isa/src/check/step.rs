//! An instruction, with all that the checks ask of it worked out once.

use super::polling;
use super::waits::{Counting, Wait};
use crate::chip::Chip;
use crate::chip::Generation::Gfx12;
use crate::decode::decode_naming;
use crate::instruction::{Control, Instruction, Op};
use crate::observer::{Observer, Synchronisation};
use crate::registers::Span;

/// A bit for each register.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RegisterSet([u64; 16]);

impl RegisterSet {
    pub(crate) fn extend(&mut self, spans: impl IntoIterator<Item = Span>) {
        for register in spans.into_iter().flat_map(Span::registers) {
            self.0[usize::from(register / 64 % 16)] |= 1 << (register % 64);
        }
    }

    /// No operand has more than 64 registers.
    #[inline(always)]
    pub(crate) fn overlaps(&self, span: Span) -> bool {
        let word = |next: u16| u128::from(self.0[usize::from((span.first / 64 + next) % 16)]);
        let from_first = ((word(0) | word(1) << 64) >> (span.first % 64)) as u64;
        from_first.trailing_zeros() < span.count.into()
    }
}

#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) instruction: Instruction,
    /// The registers that it names, once for each operand.
    pub(crate) named: Box<[Span]>,
    /// Some register is two of its operands, so running it may change its own inputs.
    pub(crate) has_aliases: bool,
    pub(crate) counting: Option<Counting>,
    pub(crate) wait: Option<Wait>,
    /// What it does for ordering at once, and by the time that the wave goes on.
    pub(crate) synchronises: [Option<Synchronisation>; 2],
    pub(crate) polls: bool,
    pub(crate) exchanges: bool,
}

impl Step {
    /// Its operands, but for the one that it loads. Another load may have that result too: it lands
    /// later, or nobody wants either.
    pub(crate) fn used(&self) -> impl Iterator<Item = Span> {
        let mut result = self.counting.and_then(|counting| counting.result);
        self.named.iter().copied().filter(move |span| result.take_if(|it| it == span).is_none())
    }
}

/// Decodes `words`, which are whole instructions that start at `pc`.
pub(crate) fn steps(
    (chip, wave64): (&'static Chip, bool),
    pc: u64,
    words: &[u32],
    mut observer: Option<&mut dyn Observer>,
) -> Box<[Step]> {
    let (mut steps, mut used) = (Vec::new(), 0);
    while used < words.len() {
        let next = std::array::from_fn(|index| words.get(used + index).copied().unwrap_or(0));
        let (instruction, named) =
            decode_naming(chip, wave64, pc.wrapping_add(4 * used as u64), next);
        used += usize::from(instruction.dwords);
        let polls = observer
            .as_deref_mut()
            .is_some_and(|code| polling::polls((chip, wave64), &instruction, code));
        let overlaps_earlier =
            |index: usize| named[..index].iter().any(|it| it.overlaps(named[index]));
        steps.push(Step {
            has_aliases: (0..named.len()).any(overlaps_earlier),
            counting: Counting::of(chip, &instruction, &named),
            wait: Wait::of(chip, &instruction),
            synchronises: synchronisation(chip, &instruction),
            polls,
            exchanges: ["swap", "cmpst", "xchg"].iter().any(|verb| instruction.name.contains(verb)),
            named: named.into(),
            instruction,
        });
    }
    steps.into()
}

/// The cache instructions are those of the code sequences in LLVM's "Memory Model" for each generation.
fn synchronisation(chip: &Chip, at: &Instruction) -> [Option<Synchronisation>; 2] {
    use Synchronisation::*;
    let reaches_device = match chip.generation {
        Gfx12 => at.words[1] >> 18 & 3 >= 2,
        _ => at.words[0] >> 15 & 1 != 0,
    };
    let now = match (&at.op, at.name) {
        (Op::Control(Control::Barrier { signal, wait, .. }), _) => {
            return [signal.then_some(Arrive), wait.then_some(Pass)];
        }
        (_, "ds_gws_barrier") => return [Some(ArriveGlobally), Some(PassGlobally)],
        (Op::Control(Control::End), _) => End,
        (_, "buffer_wbinvl1" | "buffer_wbinvl1_vol" | "buffer_gl1_inv") => Invalidate,
        (_, "buffer_inv" | "global_inv" | "global_wbinv") if reaches_device => Invalidate,
        (_, "buffer_wbl2") if reaches_device => WriteBack,
        _ => return [None; 2],
    };
    [Some(now), None]
}
