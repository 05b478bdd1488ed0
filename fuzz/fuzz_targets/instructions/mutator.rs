//! Fresh instructions. Changing bytes of old ones is slow to reach the thousands of opcodes, since
//! a table lookup shows the fuzzer no progress.

use fastrand::Rng;
use zerocopy::IntoBytes;

use super::Setup;

/// Long enough for any one instruction.
const INSTRUCTION_BYTES: usize = 12;

/// Operand bytes at the ends of register files, or that ask for constants, literals, SDWA and DPP.
const OPERANDS: [u8; 16] =
    [0, 0, 0, 1, 2, 4, 0x6a, 0x7c, 0x7e, 0x7f, 0x80, 0xc1, 0xf9, 0xfa, 0xfe, 0xff];

/// Changes the first `size` bytes of `data` to at most `max_size`, and returns their new number.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    let (kept, setup) = match random.u8(..4) {
        0 => return libfuzzer_sys::fuzzer_mutate(data, size, max_size),
        // After the input's first instructions, which give the registers values.
        1 if size >= size_of::<Setup>() => (size.min(64) / 4 * 4, None),
        _ => (size_of::<Setup>(), Some(roomy_setup(&mut random))),
    };
    let end = kept + INSTRUCTION_BYTES;
    if end > max_size.min(data.len()) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    if let Some(setup) = setup {
        data[..kept].copy_from_slice(setup.as_bytes());
    }
    data[kept..end].copy_from_slice(&instruction(&mut random));
    end
}

fn roomy_setup(random: &mut Rng) -> Setup {
    let float_mode = random.u32(..256) << 12;
    let setup = Setup {
        target: random.u8(..),
        flags: if random.u8(..3) == 0 { Setup::WAVE32 } else { 0 },
        threads: if random.bool() { 0 } else { 33 },
        handler: 0,
        rsrc1: float_mode,
        rsrc2: 16 << 1,
        rsrc3: 0x1f,
    };
    setup.roomy()
}

fn instruction(random: &mut Rng) -> [u8; INSTRUCTION_BYTES] {
    let mut bytes = std::array::from_fn(|_| match random.u8(..3) {
        0 => random.u8(..),
        _ => OPERANDS[random.usize(..OPERANDS.len())],
    });
    // The first dword's top byte names the encoding, and most opcodes lie below it.
    bytes[2] = random.u8(..);
    bytes[3] = match random.u8(..8) {
        0 => random.u8(..0xc0),
        // VOPC, VOP1, and the short scalar encodings.
        1 => [0x7c, 0x7d, 0x7e, 0x7f, 0xbe, 0xbf][random.usize(..6)],
        // VOP3 and its kin.
        2 | 3 => random.u8(0xc8..0xd8),
        _ => random.u8(0xc0..),
    };
    if random.bool() {
        bytes[1] = random.u8(..);
    }
    bytes
}
