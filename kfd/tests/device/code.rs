//! Executables: symbols, globals, constructors and occupancy.

use std::path::Path;
use std::process::Command;

use kfd::{Compute, Grid, LoadOptions, Target};

use crate::harness::*;

const GLOBALS: &[u8] = include_bytes!("../generated/globals.hsaco");
const HIP: &[u8] = include_bytes!("../generated/hip.hsaco");

pub(crate) const CASES: &[Case] = &[
    case!(globals_are_loaded_relocated_and_written_by_name),
    case!(constructors_and_destructors_run_in_order),
    case!(a_hip_kernel_runs_by_its_mangled_name),
    case!(new_code_in_old_memory_is_fetched_afresh),
    case!(a_miss_suggests_near_names).once(),
    case!(a_siblings_code_loads_only_on_request).on(&[Target::GFX1031]),
    case!(occupancy_is_what_clang_prints).ignored(),
    case!(a_global_is_ordered_against_its_kernels_on_other_queues).once(),
    case!(a_launch_that_is_cut_short_spoils_the_globals_but_not_the_code).once(),
];

fn globals_are_loaded_relocated_and_written_by_name(rig: &Rig) -> Outcome {
    // The bss lands in memory that is not zero.
    drop(rig.gpu.upload_in(&[u32::MAX; 7000], kfd::Memory::vram().executable())?);
    let code = rig.gpu.load_with(GLOBALS, LoadOptions::new().skip_initializers())?;
    let (mut table, zeroes) = (code.global::<u32>("table")?, code.global::<u32>("zeroes")?);
    assert_eq!(table.to_vec()?, [10, 20, 30, 40]);
    assert_eq!(zeroes.to_vec()?, [0; 3000]);
    let targets = [table.address().get() + 8, code.global::<u32>("exported")?.address().get()];
    assert_eq!(code.global::<u64>("pointers")?.to_vec()?, targets);

    let (gather, mut out) = (code.kernel("gather")?, rig.gpu.alloc::<u32>(3)?);
    let mut queue = rig.queue::<Compute>()?;
    drop(code);
    for value in [30, 31] {
        table.write(2, &[value])?;
        // SAFETY: it writes three words, and its own globals.
        unsafe { queue.launch(&gather, Grid::new(1, 1), (&mut out,)) }?;
        assert_eq!(zeroes.to_vec()?[2999], 10 * (value - 29));
        assert_eq!(out.to_vec()?, [value, 7, 7]);
    }
    Ok(())
}

fn constructors_and_destructors_run_in_order(rig: &Rig) -> Outcome {
    let (code, mut queue) = (rig.gpu.load(GLOBALS)?, rig.queue()?);
    let history = code.global::<u32>("history")?;
    assert!(code.has_initializers());
    assert_refused!(code.kernel("gather"), Invalid, "Executable::initialize");
    assert_eq!(history.to_vec()?, [0]);
    // SAFETY: they touch only the code's globals.
    unsafe { code.initialize(&mut queue) }?;
    assert_eq!(history.to_vec()?, [12]);
    code.kernel("gather")?;
    // SAFETY: as above.
    unsafe { code.finalize(&mut queue) }?;
    assert_eq!(history.to_vec()?, [123]);
    Ok(())
}

fn a_hip_kernel_runs_by_its_mangled_name(rig: &Rig) -> Outcome {
    let (code, mut queue) = (rig.gpu.load(HIP)?, rig.queue::<Compute>()?);
    let (mirror, mut values) = (code.kernel("_Z6mirrorIlEvPT_")?, rig.gpu.upload(&[1i64, 2, -3])?);
    code.global::<i32>("factor")?.write(0, &[10])?;
    // SAFETY: each thread has an element of the buffer and of LDS.
    unsafe { queue.launch(&mirror, Grid::new(1, 3).with_lds_bytes(24), (&mut values,)) }?;
    assert_eq!(values.to_vec()?, [-30, 20, 10]);
    Ok(())
}

fn new_code_in_old_memory_is_fetched_afresh(rig: &Rig) -> Outcome {
    let (mut queue, data) = (rig.queue::<Compute>()?, rig.gpu.upload(&[1])?);
    let other = if rig.gpu.node().target_properties().wave32 { BASICS_WAVE64 } else { BASICS };
    for add in 0..4 {
        let kernels = if add % 2 == 0 { rig.basics()? } else { Basics::load(&rig.gpu, other)? };
        let done = kernels.bump(&mut queue, &data, add)?;
        // The launch alone keeps its code.
        drop(kernels);
        done.wait()?;
    }
    assert_eq!(data.to_vec()?, stepped(&[1], 0..4));
    Ok(())
}

fn a_miss_suggests_near_names(rig: &Rig) -> Outcome {
    let code = rig.gpu.load_with(GLOBALS, LoadOptions::new().skip_initializers())?;
    assert_eq!(code.kernel_names().map(|name| name.to_string()).collect::<Vec<_>>(), ["gather"]);
    assert!(code.global_names().any(|name| name == "table"));
    let gather = code.kernel("gather.kd")?;
    assert_eq!((gather.descriptor().wave_lanes() >= 32, gather.max_block_threads()), (true, 1024));
    assert_eq!(gather.parameters().map(<[_]>::len), Some(1));
    assert_refused!(code.kernel("gathr"), NoSymbol, "gathr", "gather");
    assert_refused!(code.kernel("a\x1b[2J"), NoSymbol, "a\\");
    assert_refused!(code.global::<u32>("tabel"), NoSymbol, "table");
    assert_refused!(code.global::<u64>("history"), Invalid, "4 bytes", "elements of 8");
    assert_refused!(rig.gpu.load(b""), Load, "empty");
    assert_refused!(rig.gpu.load(&GLOBALS[..200]), Load);
    Ok(())
}

fn a_siblings_code_loads_only_on_request(rig: &Rig) -> Outcome {
    need(rig.gpu.target() == Target::GFX1031, "a gfx1031")?;
    let file = include_bytes!("../generated/basics-exact.hsaco");
    assert_refused!(rig.gpu.load(file), Load, "gfx1031", "gfx1030");
    let code = rig.gpu.load_with(file, LoadOptions::new().accept_sibling())?;
    let (kernels, data) = (Basics { step: code.kernel("step")?, code }, rig.gpu.upload(&[5])?);
    kernels.bump(&mut rig.queue::<Compute>()?, &data, 1)?;
    assert_eq!(data.to_vec()?, [16]);
    Ok(())
}

/// Needs clang-22, lld-22 and the repository's `kernels` folder.
fn occupancy_is_what_clang_prints(rig: &Rig) -> Outcome {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernels/device/occupancy.c");
    let output = Command::new("clang-22")
        .args(
            "--target=amdgcn-amd-amdhsa -nogpulib -O2 -Rpass-analysis=kernel-resource-usage"
                .split(' '),
        )
        .args([&format!("-mcpu={}", rig.gpu.target()), "-o", "-"])
        .arg(source)
        .output()?;
    let remarks = String::from_utf8(output.stderr)?;
    assert!(output.status.success(), "{remarks}");
    let after = |label| remarks.split(label).skip(1).map(|rest| rest.split(' ').next().unwrap());
    let (code, node) = (rig.gpu.load(&output.stdout)?, rig.gpu.node());
    assert_eq!(after("Function Name: ").count(), 7);
    // In WGP mode, a workgroup has the four SIMDs of two CUs.
    let homes = node.compute_units() * node.properties().simd_per_cu / 4;
    for (name, waves) in after("Function Name: ").zip(after("Occupancy [waves/SIMD]: ")) {
        let kernel = code.kernel(name)?;
        let groups = 4 * waves.parse::<u32>()? / (256 / kernel.descriptor().wave_lanes());
        assert_eq!(kernel.occupancy(Grid::new(1, 256))?, groups * homes, "{name}: {waves} waves");
    }
    Ok(())
}

fn a_global_is_ordered_against_its_kernels_on_other_queues(rig: &Rig) -> Outcome {
    let code = rig.gpu.load_with(GLOBALS, LoadOptions::new().skip_initializers())?;
    let (gather, mut first) = (code.kernel("gather")?, code.global::<u32>("table")?.slice(..1)?);
    let (sum, go) = (code.global::<u32>("zeroes")?.slice(2999..)?, rig.context.signal(0)?);
    let (mut writer, mut launcher) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (mut reader, mut batch) = (rig.queue::<Compute>()?, launcher.batch());
    let (mut out, sums) = (rig.gpu.alloc::<u32>(3)?, rig.gpu.alloc::<u32>(2)?);
    // SAFETY: it writes three words, and adds the table's first element to `sum`.
    unsafe { batch.launch(&gather, Grid::new(1, 1), (&mut out,)) }?;
    writer.wait_signal(&go, kfd::Condition::Equal(1))?;
    writer.fill(&mut first, 100)?;
    // SAFETY: as above.
    unsafe { launcher.launch(&gather, Grid::new(1, 1), (&mut out,)) }?;
    reader.copy(&mut sums.slice(..1)?, &sum)?;
    writer.fill(&mut first, 5)?;
    launcher.submit(&mut batch)?;
    assert_refused!(reader.copy(&mut sums.slice(1..)?, &sum)?.wait_timeout(BRIEF), Timeout);
    go.store(1)?;
    assert_eq!(sums.to_vec()?, [100, 105]);
    Ok(())
}

fn a_launch_that_is_cut_short_spoils_the_globals_but_not_the_code(rig: &Rig) -> Outcome {
    let code = rig.gpu.load_with(GLOBALS, LoadOptions::new().skip_initializers())?;
    let (gather, mut table) = (code.kernel("gather")?, code.global::<u32>("table")?);
    // SAFETY: it writes three words, and its own globals.
    let launch = |queue: &mut kfd::ComputeQueue| unsafe {
        queue.launch(&gather, Grid::new(1, 1), (&mut rig.gpu.alloc::<u32>(3)?,))
    };
    let (mut doomed, mut queue) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    doomed.wait_signal(&rig.context.signal(0)?, kfd::Condition::Equal(1))?;
    launch(&mut doomed)?;
    doomed.abort();
    (0..3).try_for_each(|_| launch(&mut queue)?.wait())?;
    assert_refused!(table.to_vec(), Abandoned);
    assert_refused!(queue.copy(&mut rig.gpu.alloc(4)?, &table), Abandoned);
    table.write(0, &[1, 2, 3, 4])?;
    assert_eq!(table.to_vec()?, [1, 2, 3, 4]);
    Ok(())
}
