//! Any words may be run: nothing panics or hangs.

use kfd_sim_isa::{CodeCache, Dispatch, Progress, Registers, TrapHandler, Workgroup};

use crate::assembled::one_wave;
use crate::gpu::{BASE, Gpu};

#[test]
fn random_words_and_registers_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut group, mut code) = (Workgroup::default(), CodeCache::default());
    for target in ["gfx900", "gfx908", "gfx950", "gfx1010", "gfx1030", "gfx1151", "gfx1201"] {
        let (mut gpu, mut executed) = (Gpu::new(target), 0);
        let program = gpu.upload(&[0u32; 1024]);
        for _ in 0..20_000 {
            let sparseness = random.u32(1..4);
            for word in gpu.bytes(program, 48).unwrap().chunks_mut(4) {
                let operands = (0..sparseness).fold(u32::MAX, |bits, _| bits & random.u32(..));
                let format = [
                    0,
                    0x7c00_0000,
                    0xbe00_0000,
                    0xc000_0000,
                    0xd000_0000,
                    0xd380_0000,
                    0xcc00_0000,
                ][random.usize(..7)];
                word.copy_from_slice(
                    &(operands | format | random.u32(..) << 16 >> random.u32(2..9)).to_le_bytes(),
                );
            }
            let usual = one_wave(target, program, BASE);
            let registers = Registers {
                rsrc1: random.u32(..1 << 24) & !0x3c,
                rsrc2: random.u32(..) & 0x7f00_9fdf | 4,
                block: [random.u32(1..80), 1, 1],
                wave32: usual.wave32 && random.bool(),
                tmpring_size: Some(random.u32(..1 << 14) | 4),
                scratch_base: Some(if random.bool() { BASE } else { random.u64(..) }),
                trap_handler: random
                    .bool()
                    .then_some(TrapHandler { code: program + 16, data: BASE }),
                ..usual
            };
            let dispatch = Dispatch::new(gpu.chip, &registers).unwrap();
            code.invalidate();
            group.start(&dispatch, [random.u32(..); 3], registers.block, 0);
            if group.run(&mut gpu, &mut code, 50) != Progress::Finished {
                executed += group.instructions();
            }
            gpu.hazards.clear();
        }
        assert!(executed > 30_000, "only {executed} instructions ran on {target}");
    }
}
