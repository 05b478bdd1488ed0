//! Sound kernels give no report, with or without optimisation.

use kfd::Grid;
use kfd_sim::Check;

use crate::{Bench, TARGETS, counting, strict};

const OPTIMISED: &[u8] = include_bytes!("../generated/idioms-O2.hsaco");
const PLAIN: &[u8] = include_bytes!("../generated/idioms-O0.hsaco");

fn is_clean(name: &str, groups: u32, builds: &[&[u8]]) -> kfd::Result<()> {
    for (target, code) in
        TARGETS.into_iter().flat_map(|it| builds.iter().map(move |code| (it, code)))
    {
        let mut bench = Bench::new(strict().check(Check::All), target, code)?;
        // The widened loads want the first byte of the last element, and nothing after it.
        let bytes = if name.contains("wide") || name.contains("excess") { 397 } else { 400 };
        let (mut out, mut input) = (bench.gpu.zeroed::<u32>(100)?, bench.gpu.alloc::<u8>(bytes)?);
        input.slice(..200)?.cast()?.write(0, &counting(50))?;
        if bytes == 397 {
            input.write(396, &[9])?;
        }
        let (kernel, grid) = (bench.code.kernel(name)?, Grid::new(groups, 128));
        // SAFETY: the kernels stay within these buffers.
        let outcome =
            unsafe { bench.queue.launch(&kernel, grid, (&mut out, &mut input, 100u32)) }?.wait();
        assert!(
            outcome.is_ok(),
            "on {target}, {} bytes of code: {}",
            code.len(),
            outcome.unwrap_err()
        );
        assert!(bytes != 397 || out.to_vec()?[0] == 9);
    }
    Ok(())
}

macro_rules! idioms {
    ($($name:ident: $groups:literal,)*) => {$(
        #[test]
        fn $name() -> kfd::Result<()> {
            is_clean(stringify!($name), $groups, &[OPTIMISED, PLAIN])
        }
    )*};
}

idioms! {
    widened_scalar_byte: 1,
    masks_the_excess: 1,
    copies_padding_of_global: 1,
    copies_padding_through_lds: 1,
    lanes_share_a_copy: 1,
    sets_a_bit_field: 1,
    selects_away_the_unwritten: 1,
    stores_the_poison: 1,
    many_store_one_value: 8,
    waves_own_bytes_of_a_word: 8,
    lanes_share_lds_in_step: 1,
    waves_end_before_the_barrier: 2,
    adds_floats_by_exchange: 8,
    last_group_sums_and_resets: 30,
    fences_only_before_its_counter: 30,
    passes_a_sum_along: 30,
    waves_take_a_lock_in_lds: 2,
}

/// Without optimisation, the loop stores to the stack, and is not taken for one that polls.
#[test]
fn waves_pass_a_flag_in_lds() -> kfd::Result<()> {
    is_clean("waves_pass_a_flag_in_lds", 2, &[OPTIMISED])
}
