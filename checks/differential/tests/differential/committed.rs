//! The committed objects against the committed digests of the host's outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, ensure};
use differential::expected::{self, digest};
use differential::gpu::{Choice, Gpu, Output, run_cases};
use differential::inputs::inputs;
use differential::layout::is_uniform_twin;
use kfd::Target;

use crate::library::objects_in;

const BUNDLES: [&str; 5] = ["suite-O2", "suite-O0", "suite-wave64", "flushed-O2", "flushed-O0"];

/// Each kernel's digests, for waves of 32 and of 64.
static DIGESTS: LazyLock<BTreeMap<String, [String; 2]>> = LazyLock::new(|| {
    let row = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, narrow, wide] => (name.into(), [narrow.into(), wide.into()]),
        _ => panic!("expected.txt has the line {line:?}"),
    };
    fs::read_to_string(expected::PATH).unwrap().lines().skip(1).map(row).collect()
});

/// Each object with its bundle's name and its target.
static OBJECTS: LazyLock<Vec<(&str, Target, Vec<u8>)>> = LazyLock::new(|| {
    let unpack = |bundle| {
        let path = format!("{}/generated/{bundle}.hsaco", env!("CARGO_MANIFEST_DIR"));
        objects_in(path.as_ref()).into_iter().map(move |(target, object)| (bundle, target, object))
    };
    BUNDLES.into_iter().flat_map(unpack).collect()
});

fn judge(kernel: &str, output: &Output) -> anyhow::Result<()> {
    let digests = DIGESTS.get(kernel).context("has no digest")?;
    let expected = &digests[usize::from(output.wave_size == 64)];
    ensure!(digest(&output.words) == *expected, "differs from the host");
    Ok(())
}

/// Runs every committed object that suits the GPU.
fn assert_equals_host(gpu: Choice) {
    let device = Gpu::open(gpu).unwrap().device;
    let (mut failures, mut ran) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (bundle, target, object) in OBJECTS.iter() {
        if kfd::loader::select_first(object, &device.isa()).is_err() {
            continue;
        }
        let verdicts = run_cases(gpu, object, &inputs(expected::SEED), |_| true, judge).unwrap();
        for (kernel, verdict) in verdicts {
            if let Err(error) = verdict {
                failures.push(format!("{kernel} in {bundle} for {target}: {error:#}"));
            }
            ran.entry(bundle.ends_with("O0")).or_default().insert(kernel);
        }
    }
    let advice = "`cargo xtask differential cases --only KERNEL --target TARGET` shows the values";
    assert!(failures.is_empty(), "{}\n{advice}", failures.join("\n"));
    assert!(ran[&false].iter().eq(DIGESTS.keys()), "an optimised kernel is missing");
    let without_twins = DIGESTS.keys().filter(|name| !is_uniform_twin(name));
    assert!(ran[&true].iter().eq(without_twins), "an unoptimised kernel is missing");
}

macro_rules! every_case_equals_the_host_on {
    ($($target:ident)*) => {
        mod every_case_equals_the_host_on {$(
            #[test]
            fn $target() {
                super::assert_equals_host(super::Choice::Software(stringify!($target)));
            }
        )*}
    };
}

every_case_equals_the_host_on!(
    gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1013 gfx1030 gfx1100 gfx1151 gfx1200
    gfx1201
);

#[test]
#[ignore = "needs an AMD GPU, named by KFD_DEVICE"]
fn every_case_equals_the_host_on_real_hardware() {
    let index = env::var("KFD_DEVICE").expect("KFD_DEVICE is not set");
    assert_equals_host(Choice::Real(index.parse().expect("KFD_DEVICE is not a GPU's number")));
}

#[test]
fn other_inputs_fail_every_case_whose_output_follows_them() {
    let is_chosen = |(bundle, target, _): &&_| *bundle == "suite-O2" && *target == Target::GFX1100;
    let (.., object) = OBJECTS.iter().find(is_chosen).unwrap();
    let others = inputs(expected::SEED + 1);
    let verdicts =
        run_cases(Choice::Software("gfx1100"), object, &others, |_| true, judge).unwrap();
    let passed = verdicts.into_iter().filter(|(name, end)| end.is_ok() && !is_uniform_twin(name));
    // These two put only the errors beyond their bounds.
    assert_eq!(
        passed.map(|(name, _)| name).collect::<BTreeSet<_>>(),
        ["reciprocals".into(), "transcendentals".into()].into()
    );
}
