//! The dispatch cases: the final value of every register, and DISPATCH_DIRECT.

use std::collections::BTreeMap;

use kfd_abi::{GpuAddr, KernelDescriptor, Target};
use kfd_pm4::dispatch::{Bindings, DispatchError, LaunchShape, Limits, Program};
use kfd_pm4::scratch::{DeviceShape, ScratchLayout};
use serde_json::Value;

use super::{Case, Difference, Seen, amend, dwords, number};
use crate::{registers, written};

/// What libkfd gives a dynamic stack whose size is not stated.
const DEFAULT_STACK_BYTES: u32 = 8192;

fn bytes(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap_or_default();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn encode(case: &Case) -> Result<Vec<u32>, DispatchError> {
    let descriptor =
        KernelDescriptor::from_bytes(bytes(case.input("descriptor")).try_into().unwrap());
    let address =
        case.address("code_address").checked_add_signed(-descriptor.kernel_code_entry_byte_offset);
    let mut program = Program::new(case.target, &descriptor, address.unwrap(), Limits::default())?;
    if case.flag("cooperative") {
        program = program.cooperative();
    }

    let triple = |key| <[u32; 3]>::try_from(dwords(case.input(key))).unwrap();
    let mut grid =
        LaunchShape::new(triple("grid"), triple("block")).with_dynamic_lds(case.u32("dynamic_lds"));
    if !case.input("grid_start").is_null() {
        grid.start = triple("grid_start");
        // A count of 0 means the rest of the grid.
        let groups = |axis: usize| match triple("grid_count")[axis] {
            0 => grid.groups[axis] - grid.start[axis],
            count => count,
        };
        grid.groups = [0, 1, 2].map(groups);
    }
    let geometry = program.geometry(&grid)?;

    let private_bytes = match case.u32("private_size") {
        _ if !descriptor.properties().uses_dynamic_stack() => 0,
        0 => DEFAULT_STACK_BYTES,
        size => size,
    };
    let mut layout = ScratchLayout::NONE;
    assert_eq!(program.uses_scratch(), !case.input("scratch").is_null());
    if program.uses_scratch() {
        let figure = |key| number(&case.input("scratch")[key]);
        let shape = DeviceShape::new(
            (figure("simd_count") / figure("simd_per_cu")) as u32,
            (figure("array_count") / figure("simd_arrays_per_engine")) as u32,
        )
        .with_xccs(figure("num_xcc") as u32)
        .with_slots_per_cu(figure("max_slots_scratch_cu") as u32);
        let need = program.scratch_need(shape, &geometry, private_bytes)?;
        assert_eq!(u64::from(need.wave_bytes()), figure("bytes_per_wave"), "{}", case.id);
        layout = need.layout(GpuAddr::new(figure("base")), figure("region_bytes"))?;
    }

    let arguments = bytes(case.input("kernarg_bytes"));
    let arguments: Vec<_> =
        arguments.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let mut bindings = Bindings::new(case.address("kernarg_address"));
    bindings.dispatch_packet =
        bindings.kernarg.wrapping_add(descriptor.kernarg_size.next_multiple_of(64).into());
    (bindings.scratch, bindings.private_bytes) = (&layout, private_bytes);
    bindings.preload = &arguments[program.preload()];
    Ok(written(|out| {
        program.write_setup(out, &geometry, &layout)?;
        program.write_launch(out, &geometry, &bindings)
    }))
}

fn amend_theirs(case: &Case, theirs: &mut BTreeMap<u32, u32>, seen: &mut Seen) {
    for cu_mask in [0x2e16, 0x2e17, 0x2e19, 0x2e1a] {
        seen.extend(theirs.remove(&cu_mask).map(|_| Difference::CuMasksUntouched));
    }
    if case.major() == 9 {
        seen.insert(Difference::Rsrc3Address);
        let rsrc3 = theirs.remove(&0x2e28).unwrap();
        theirs.extend((case.target == Target::GFX942).then_some((0x2e2d, rsrc3)));
    }
    if case.major() < 12 {
        amend(seen, Difference::TrapPresent, theirs.get_mut(&0x2e13).unwrap(), 0x40, 0x40);
    }
    if case.input("scratch").is_null() {
        seen.insert(Difference::ScratchAlwaysWritten);
        for address in [0x2e10, 0x2e11, 0x2e18] {
            assert_eq!(theirs.insert(address, 0), None);
        }
        // A descriptor of no bytes, for code that asks for one without using it.
        let properties = bytes(case.input("descriptor"))[56..58].to_vec();
        if properties[0] & 1 != 0 {
            let wave32 = properties[1] & 4 != 0;
            let format = match case.major() {
                9 => 0x00ea_4fac,
                _ if wave32 => 0x21c1_4fac,
                _ => 0x21e1_4fac,
            };
            theirs.extend((0x2e40..).zip([0, 1 << 31, 0, format]));
        }
    } else if case.json["suspect"]["0x2e18"] == "waves_overflow" {
        // 304 CUs are 10 for each of 32 engines; an XCC has 4 engines, and a CU 32 slots.
        let wave_size = number(&case.input("scratch")["bytes_per_wave"]) as u32 / 1024;
        amend(
            seen,
            Difference::WavesPerXcc,
            theirs.get_mut(&0x2e18).unwrap(),
            u32::MAX,
            wave_size << 12 | (10 * 4 * 32),
        );
    }
}

pub(super) fn compare(case: &Case, seen: &mut Seen) {
    let stream = encode(case).unwrap_or_else(|error| panic!("{}: {error}", case.id));
    let register = |(address, entry): (&String, &Value)| {
        (number(&address.as_str().into()) as u32, number(&entry["value"]) as u32)
    };
    let mut theirs = case.json["registers"].as_object().unwrap().iter().map(register).collect();
    amend_theirs(case, &mut theirs, seen);
    let ours = registers(case.target, &stream);
    assert!(ours == theirs, "{}:\n  ours {ours:x?}\ntheirs {theirs:x?}", case.id);
    assert_eq!(stream[stream.len() - 5..], dwords(&case.json["dispatch_direct"]), "{}", case.id);
}
