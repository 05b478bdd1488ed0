//! Dispatch registers.

use super::*;

/// Dispatches `kernel` once, set up wrongly by `spoil`.
#[track_caller]
fn spoilt(
    target: Target,
    kernel: &str,
    cause: Cause,
    spoil: impl FnOnce(Launch) -> Launch,
) -> kfd_sim::Report {
    let mut bench = Bench::new(target, UNCACHED);
    let launch = spoil(bench.launch(kernel));
    bench.queue.fails(&launch.packets(), cause)
}

#[test]
fn an_argument_pointer_that_is_never_written() {
    spoilt(Target::GFX1201, "scale", Cause::RegisterNeverSet, |launch| {
        launch.without(Launch::USER_DATA + 1)
    });
}

#[test]
fn start_registers_skipped_because_they_are_zero() {
    spoilt(Target::GFX1100, "scale", Cause::RegisterNeverSet, |launch| {
        launch.without(Launch::START_X)
    });
}

#[test]
fn no_program_address() {
    spoilt(Target::GFX1100, "scale", Cause::BadDispatch, |launch| launch.without(Launch::PGM_LO));
}

#[test]
fn a_workgroup_of_2048_threads() {
    spoilt(Target::GFX1100, "scale", Cause::BadDispatch, |launch| {
        launch.change(Launch::NUM_THREAD_X + 1, |_| 32)
    });
}

#[test]
fn rsrc3_at_gfx10s_address_on_gfx90a() {
    spoilt(Target::GFX90A, "scale", Cause::WrongRsrc3, |launch| {
        let value = launch.registers[&Launch::RSRC3_GFX90A];
        launch.without(Launch::RSRC3_GFX90A).change(Launch::RSRC3, |_| value)
    });
}

#[test]
fn rsrc3_skipped_on_gfx11() {
    spoilt(Target::GFX1100, "scale", Cause::WrongRsrc3, |launch| launch.without(Launch::RSRC3));
}

#[test]
fn no_priv_on_gfx11_0() {
    spoilt(Target::GFX1100, "scale", Cause::WrongPriv, |launch| {
        launch.change(Launch::RSRC1, |old| old & !(1 << 20))
    });
}

#[test]
fn trap_present_on_gfx12() {
    spoilt(Target::GFX1200, "scale", Cause::WrongTrapPresent, |launch| {
        launch.change(Launch::RSRC2, |old| old | 1 << 6)
    });
}

#[test]
fn a_wave32_kernel_started_as_wave64() {
    spoilt(Target::GFX1030, "scale", Cause::DescriptorMismatch, |launch| Launch {
        initiator: 1,
        ..launch
    });
}

#[test]
fn a_recomputed_user_sgpr_count() {
    spoilt(Target::GFX1100, "scale", Cause::DescriptorMismatch, |launch| {
        launch.change(Launch::RSRC2, |old| old & !0x3e | 2 << 1)
    });
}

#[test]
fn too_few_vgprs() {
    spoilt(Target::GFX900, "multiply", Cause::RegisterBeyondAllocation, |launch| {
        launch.change(Launch::RSRC1, |old| old & !0x3f)
    });
}

#[test]
fn the_lds_size_left_as_the_descriptor_has_it() {
    spoilt(Target::GFX1100, "reverse", Cause::LdsBeyondSize, |launch| {
        launch.change(Launch::RSRC2, |old| old & !(0x1ff << 15))
    });
}

#[test]
fn lds_counted_in_gfx950s_unit_elsewhere() {
    spoilt(Target::GFX942, "reverse", Cause::LdsBeyondSize, |launch| {
        launch.change(Launch::RSRC2, |old| old & !(0x1ff << 15) | 4 << 15)
    });
}

#[test]
fn a_workgroup_too_large_for_the_vector_registers() {
    spoilt(Target::GFX906, "scale", Cause::BadDispatch, |launch| {
        launch.change(Launch::RSRC1, |old| old | 0x3f).change(Launch::NUM_THREAD_X, |_| 320)
    });
}

#[test]
fn scratch_sized_in_gfx10s_unit_on_gfx11() {
    spoilt(Target::GFX1100, "multiply", Cause::WrongScratch, |launch| {
        launch.change(Launch::TMPRING_SIZE, |old| old & 0xfff | 5 << 12)
    });
}

#[test]
fn a_scratch_descriptor_without_the_swizzle_bit() {
    spoilt(Target::GFX1030, "multiply", Cause::WrongScratch, |launch| {
        launch.change(Launch::USER_DATA + 1, |old| old & !(1 << 31))
    });
}

#[test]
fn a_new_scratch_layout_without_draining() {
    let mut bench = Bench::new(Target::GFX1100, UNCACHED);
    let first = bench.launch("multiply");
    let second = first.clone().change(Launch::TMPRING_SIZE, |old| old - (8 << 12));
    bench.queue.run(&[first.packets(), partial_flush(), second.packets()].concat());
    bench.queue.fails(&[first.packets(), second.packets()].concat(), Cause::WrongScratch);
}

#[test]
fn a_trap_with_no_handler_to_report_it() {
    assert_eq!(
        spoilt(Target::GFX1030, "crash", Cause::WaveHalted, |launch| launch).kernel.as_deref(),
        Some("crash")
    );
}

#[test]
fn priv_is_accepted_either_way_on_gfx11_5() {
    let mut bench = Bench::new(Target::GFX1151, UNCACHED);
    let launch = bench.launch("scale");
    bench.queue.run(&launch.packets());
    bench.queue.run(&launch.change(Launch::RSRC1, |rsrc1| rsrc1 | 1 << 20).packets());
}
