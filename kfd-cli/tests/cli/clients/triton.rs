//! Triton's kernels against NumPy, and conversions of small floats against ml_dtypes.

use std::path::Path;
use std::process::Command;

use super::named_by;
use crate::sim::Ended;

/// What every `kfd launch` of the scripts is given.
const LAUNCH_FLAGS: &str = "--strict --check all";

const KFD: &str = env!("CARGO_BIN_EXE_kfd");
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/clients/numerics");

/// The scripts fail at the first difference.
fn passes(script: &str, arguments: &str) {
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", named_by("KFD_TRITON")).env("PYTHONDONTWRITEBYTECODE", "1");
    // Compiled kernels would go in the user's home.
    python.env("TRITON_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("triton"));
    python.arg(Path::new(SCRIPTS).join(script)).args(arguments.split_whitespace());
    python.env("KFD_LAUNCH", format!("'{KFD}' launch {LAUNCH_FLAGS}"));
    let summary = Ended::of(&mut python).expect(0, &[]).stdout;
    assert!(summary.contains(" equal "), "{summary}");
    print!("{summary}");
}

macro_rules! tests {
    ($($module:ident $script:literal { $($target:ident $($cases:literal)?,)* })*) => {$(
        mod $module {$(
            #[test]
            #[ignore = "needs Triton, NumPy, ml_dtypes and LLVM 22"]
            fn $target() {
                crate::clients::triton::passes($script, concat!(stringify!($target) $(, " ", $cases)?));
            }
        )*}
    )*};
}

// Each target's own matrix instructions and conversions, and each kernel somewhere.
tests! {
    some_kernels_equal_numpy "against_numpy.py" {
        gfx90a "matmul-bf16-64-64 add-i8",
        gfx942 "matmul-f32-64-64 matmul-fp8-64-64 cast-f32-fp8 say",
        gfx950 "attention-f16 matmul-i8-64-64 scaled_matmul-e4m3-e2m1-64 cast-bf16-fp8",
        gfx1100 "matmul-f16-64-64 softmax-f32",
        gfx1151 "cast-f32-fp8",
        gfx1201 "matmul-fp8-64-64 say",
    }
    conversions_equal_ml_dtypes "against_ml_dtypes.py" { gfx942, gfx950, gfx1201, }
}

/// Too slow for CI.
mod thorough {
    tests! {
        all_kernels_equal_numpy "against_numpy.py" { gfx90a, gfx942, gfx950, gfx1100, gfx1151, gfx1201, }
    }
}
