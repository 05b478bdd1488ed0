//! Whether an instruction would execute, asked without running it.

use crate::chip::Chip;
use crate::decode::decode;
use crate::instruction::Op;

/// What the interpreter would do with an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Support {
    /// Execute it. A message or hardware register that is not modelled shows only then.
    Executes,
    /// Raise an illegal-instruction exception, as hardware would.
    Illegal,
    /// Stop, because it does not model this.
    NotModelled(&'static str),
}

/// The result of [`Chip::decode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded {
    /// LLVM's mnemonic, without a suffix for the encoding; of a VOPD pair, the second.
    pub mnemonic: &'static str,
    /// Its length, if it executes. Otherwise it may be longer.
    pub dwords: usize,
    /// Whether it executes.
    pub support: Support,
}

impl Chip {
    /// The assembly of the instruction at the start of `words`.
    pub fn disassemble(&'static self, words: &[u32], wave64: bool) -> String {
        let words = std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
        decode(self, wave64, 0, words).to_string()
    }

    /// Decodes the instruction at the start of `words`, as if zeros followed them.
    ///
    /// ```
    /// use kfd_sim_isa::{Chip, Support};
    ///
    /// let decoded = Chip::by_name("gfx1100").unwrap().decode(&[0xbfb0_0000], false);
    /// assert_eq!((decoded.mnemonic, decoded.dwords, decoded.support), ("s_endpgm", 1, Support::Executes));
    /// ```
    pub fn decode(&'static self, words: &[u32], wave64: bool) -> Decoded {
        let instruction = decode(
            self,
            wave64,
            0,
            std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)),
        );
        let support = match instruction.op {
            Op::Illegal => Support::Illegal,
            Op::NotModelled(what) => Support::NotModelled(what),
            _ => Support::Executes,
        };
        Decoded { mnemonic: instruction.name, dwords: instruction.dwords.into(), support }
    }
}
