//! Fresh C, OpenCL and HIP kernels that link AMD's device libraries.

use std::ffi::OsString;
use std::slice;

use differential::gpu::{Choice, Output, run_cases};
use differential::host::Program;
use differential::inputs::inputs;
use differential::sweep::in_parallel;
use differential::tools::{compile_for_gpu, sources};

use crate::library::folder;

/// Clang's flags that link the libraries, as its driver would.
fn link_flags(target: &str, libraries: &[&str]) -> Vec<OsString> {
    let wave64 = if target.starts_with("gfx9") { "on" } else { "off" };
    // The libraries are older than these two, and only compare the number with thresholds.
    let version = target[3..].replace("950", "942").replace("1201", "1151");
    let settings = [
        "daz_opt_off",
        "finite_only_off",
        "unsafe_math_off",
        "correctly_rounded_sqrt_on",
        "abi_version_500",
        &format!("wavefrontsize64_{wave64}"),
        &format!("isa_version_{version}"),
    ]
    .map(|setting| format!("oclc_{setting}"));
    let link = |name: &str| {
        let path = folder("KFD_DEVICE_LIBRARIES").join(name).with_extension("bc");
        ["-Xclang".into(), "-mlink-builtin-bitcode".into(), "-Xclang".into(), path.into()]
    };
    libraries.iter().copied().chain(settings.iter().map(String::as_str)).flat_map(link).collect()
}

/// Each build is a target and flags. Values may be `ulps` from the host's.
fn assert_close_to_host(file: &str, libraries: &[&str], builds: &[(&str, &str)], ulps: u64) {
    let (source, inputs) = (sources().join("libraries").join(file), inputs(1));
    let program = Program::build(slice::from_ref(&source)).unwrap();
    let references = [32, 64].map(|wave_size| program.run(&inputs, wave_size).unwrap());
    let judge = |name: &str, output: &Output| {
        let reference = &references[usize::from(output.wave_size == 64)][name];
        let pairs = output.words.iter().zip(&reference.words);
        let forgiven =
            pairs.map(|(&ours, &host)| if ours.abs_diff(host) <= ulps { host } else { ours });
        reference.check(&forgiven.collect::<Vec<_>>(), &inputs)
    };
    in_parallel(builds, |&(target, flags)| {
        let all_flags = flags.split(' ').map(OsString::from).chain(link_flags(target, libraries));
        let object = compile_for_gpu(&source, target, all_flags).unwrap();
        let verdicts =
            run_cases(Choice::Software(target), &object, &inputs, |_| true, judge).unwrap();
        assert_eq!(verdicts.len(), references[0].len());
        let failures = verdicts
            .into_iter()
            .filter_map(|(name, verdict)| Some(format!("{name}: {:#}", verdict.err()?)));
        let failures = failures.collect::<Vec<_>>().join("\n");
        assert!(failures.is_empty(), "on {target} with {flags}:\n{failures}");
    });
}

/// One of each generation, and the one with the most additions to GFX9.
const BUILDS: [(&str, &str); 5] = [
    ("gfx900", "-O1"),
    ("gfx950", "-O3"),
    ("gfx1030", "-O2"),
    ("gfx1100", "-O3"),
    ("gfx1201", "-O2"),
];

#[test]
#[ignore = "needs gcc, clang-22 and AMD's bitcode in KFD_DEVICE_LIBRARIES"]
fn amds_math_library_is_within_two_ulps_of_the_hosts() {
    assert_close_to_host("math.c", &["ocml"], &BUILDS, 2);
}

#[test]
#[ignore = "needs gcc, clang-22 and AMD's bitcode in KFD_DEVICE_LIBRARIES"]
fn opencls_builtins_equal_their_models() {
    let flags = BUILDS.map(|(_, level)| format!("{level} -cl-std=CL2.0"));
    let builds: Vec<_> =
        BUILDS.iter().zip(&flags).map(|(build, flags)| (build.0, &flags[..])).collect();
    assert_close_to_host("builtins.cl", &["opencl", "ocml", "ockl"], &builds, 0);
}

#[test]
#[ignore = "needs gcc, clang-22 and AMD's bitcode in KFD_DEVICE_LIBRARIES"]
fn hips_classes_equal_their_models() {
    let unoptimised = BUILDS.map(|(target, _)| (target, "-O0"));
    assert_close_to_host("classes.hip", &["ockl"], &[BUILDS, unoptimised].concat(), 0);
}
