//! Each bug is reported with its lines on every generation, and its mended twin is not.

use std::collections::BTreeSet;

use kfd::{Grid, Indirect, Target};
use kfd_sim::Cause::*;
use kfd_sim::{Cause, Check, Report};

use crate::{BUGGY, Bench, MENDED, TARGETS, counting, marked_lines, strict};

/// How a kernel is launched. Usually `out` is 100 zeros, `in` counts to 100, and a workgroup has 128 threads.
#[derive(Clone, Copy, PartialEq)]
enum Setup {
    OneGroup,
    FourGroups,
    /// The buffers have 102 elements.
    OddLength,
    UnwrittenOut,
    Slice,
    Freed,
    Lds,
    Twice,
}

fn run(
    target: Target,
    check: Check,
    is_buggy: bool,
    name: &str,
    setup: Setup,
) -> kfd::Result<Vec<Report>> {
    let mut bench =
        Bench::new(strict().check(check), target, if is_buggy { BUGGY } else { MENDED })?;
    let (gpu, kernel, n) =
        (&bench.gpu, bench.code.kernel(name)?, if setup == Setup::OddLength { 102 } else { 100 });
    let mut out = match setup {
        Setup::UnwrittenOut => gpu.alloc::<u32>(100)?,
        Setup::Slice => gpu.zeroed(300)?.slice(100..200)?,
        _ => gpu.zeroed(n as usize)?,
    };
    let mut alive = gpu.zeroed::<u32>(1)?;
    let input = match setup {
        Setup::Freed => {
            let freed = gpu.zeroed::<u32>(1)?.address();
            gpu.upload(&[alive.address().get(), freed.get()])?.cast()?
        }
        _ => gpu.upload(&counting(n))?,
    };
    let grid = Grid::new(if setup == Setup::FourGroups { 4 } else { 1 }, 128);
    let grid = grid.with_lds_bytes(if setup == Setup::Lds { 400 } else { 0 });
    let mut batch = bench.queue.batch();
    for round in 0..1 + u32::from(setup == Setup::Twice) {
        let arguments = (&mut out, &input, n, Indirect(&mut alive));
        // SAFETY: the software GPU stops at the first mistake.
        unsafe {
            match round == 1 && is_buggy {
                true => batch.overlap().launch(&kernel, grid, arguments)?,
                false => batch.launch(&kernel, grid, arguments)?,
            }
        };
    }
    let outcome = bench.queue.submit(&mut batch)?.wait();
    let reports = bench.sim.problems();
    assert_eq!(outcome.is_ok(), reports.is_empty(), "{name} on {target}: {outcome:?}");
    Ok(reports)
}

fn lines(report: &Report) -> BTreeSet<u32> {
    let line = |side: &Report| {
        side.source.first().filter(|it| it.file.ends_with("bugs.c")).map_or(0, |it| it.line)
    };
    [Some(report), report.other.as_deref()].into_iter().flatten().map(line).collect()
}

fn try_both(name: &str, setup: Setup, check: Check, cause: Cause, words: &str) {
    for target in TARGETS {
        let reports = run(target, check, true, name, setup).unwrap();
        let [report] = &reports[..] else { panic!("{target} reports {reports:#?}") };
        assert_eq!(report.cause, cause, "on {target}: {report}");
        assert!(report.message.contains(words), "on {target}: {report}");
        assert_eq!(
            lines(report),
            marked_lines("bugs.c", name).into_iter().collect(),
            "on {target}: {report}"
        );
        let mended = run(target, Check::All, false, name, setup).unwrap();
        assert!(mended.is_empty(), "the mended kernel on {target}: {}", mended[0]);
    }
}

macro_rules! bugs {
    ($($check:ident { $($name:ident: $setup:ident, $cause:ident, $words:literal;)* })*) => {$($(
        #[test]
        fn $name() {
            try_both(stringify!($name), Setup::$setup, Check::$check, $cause, $words);
        }
    )*)*};
}

bugs! {
    Memory {
        writes_past_end: OneGroup, OutOfBounds, "a write of 4 bytes reaches 4 bytes past argument 0, a buffer of 400 bytes";
        reads_past_end: OneGroup, OutOfBounds, "a read of 4 bytes reaches 4 bytes past argument 1";
        reads_before_start: OneGroup, OutOfBounds, "4 bytes before argument 1";
        one_byte_past: OneGroup, OutOfBounds, "1 byte past argument 0";
        vector_tail: OddLength, OutOfBounds, "past argument 1, a buffer of 408 bytes";
        scalar_past_end: OneGroup, OutOfBounds, "4 bytes past argument 1";
        atomic_past_end: OneGroup, OutOfBounds, "an atomic of 4 bytes reaches 4 bytes past argument 0";
        writes_its_input: OneGroup, ReadOnlyArgument, "byte 0 of argument 1";
        leaves_its_slice: Slice, OutOfBounds, "4 bytes past argument 0, a buffer of 400 bytes";
        uses_freed_buffer: Freed, UseAfterFree, "byte 0 of a buffer of 4 bytes that was freed";
        past_static_lds: OneGroup, LdsBeyondSize, "0x190 is beyond the 400 bytes";
        past_dynamic_lds: Lds, LdsBeyondSize, "0x190 is beyond the 400 bytes";
        past_stack: OneGroup, WrongScratch, "is beyond the";
    }
    Init {
        copies_unwritten: UnwrittenOut, Uninitialised, "byte 0 of argument 0, a buffer of 400 bytes";
        accumulates_into_unwritten: UnwrittenOut, Uninitialised, "is stored";
        atomic_on_unwritten: UnwrittenOut, Uninitialised, "goes into an atomic";
        forgets_a_byte: UnwrittenOut, Uninitialised, "byte 5 of argument 0";
        forgets_last_lds_element: OneGroup, Uninitialised, "byte 396 of LDS";
        branches_on_unwritten_lds: OneGroup, Uninitialised, "decides a branch";
        indexes_by_unwritten_lds: OneGroup, Uninitialised, "becomes an address";
        sums_unwritten_lds: OneGroup, Uninitialised, "of LDS";
        reads_unwritten_stack: OneGroup, Uninitialised, "on the stack";
    }
    Races {
        later_wave_reads_lds: OneGroup, Race, "a read races with a write by another wave, at byte 0 of LDS";
        earlier_wave_reads_lds: OneGroup, Race, "by another wave, at byte 384 of LDS";
        reuses_lds: OneGroup, Race, "another wave";
        clears_histogram_late: OneGroup, Race, "an atomic races with a write";
        reads_histogram_early: OneGroup, Race, "an atomic";
        waves_share_global: OneGroup, Race, "byte 0 of argument 0, a buffer of 400 bytes";
        groups_add_plainly: FourGroups, Race, "another workgroup";
        groups_write_one_place: FourGroups, Race, "races with a write by another workgroup";
        reads_previous_group: FourGroups, Race, "at byte 4 of argument 0";
        flag_without_acquire: FourGroups, Race, "at byte 128 of argument 0";
        flag_without_release: FourGroups, Race, "at byte 128 of argument 0";
        writes_after_its_flag: FourGroups, Race, "at byte 128 of argument 0";
        takes_another_lock: FourGroups, Race, "at byte 128 of argument 0";
        last_group_lacks_fences: FourGroups, Race, "another workgroup";
        launches_overlap: Twice, Race, "another launch";
    }
    Waits {
        no_wait_for_load: OneGroup, MissingWait, "is used before its load has returned";
        waits_for_too_few: OneGroup, MissingWait, "is used before its load has returned";
        waits_on_wrong_counter: OneGroup, MissingWait, "is used before its load has returned";
        counts_scalar_loads: OneGroup, MissingWait, "is used before its load has returned";
    }
}

#[test]
fn a_race_names_the_threads_of_both_sides() {
    let reports =
        run(Target::GFX1100, Check::Races, true, "earlier_wave_reads_lds", Setup::OneGroup)
            .unwrap();
    let side = |report: &Report| (report.wave, report.lane, report.instruction.clone().unwrap());
    let mut sides = [side(&reports[0]), side(reports[0].other.as_ref().unwrap())];
    sides.sort();
    let [read, write] = sides;
    assert_eq!(((write.0, write.1), (read.0, read.1)), ((Some(3), Some(0)), (Some(0), Some(0))));
    assert!(
        write.2.starts_with("ds_store_b32 v") && read.2.starts_with("ds_load_b32 v"),
        "{reports:?}"
    );
}
