//! One test, and where it runs.

use kfd::Target;
use kfd_sim::{Builder, Cause, Sim};

use super::Rig;

pub(super) const TESTED: &[Target] = &[
    Target::GFX900,
    Target::GFX906,
    Target::GFX908,
    Target::GFX90A,
    Target::GFX942,
    Target::GFX950,
    Target::GFX1010,
    Target::GFX1013,
    Target::GFX1030,
    Target::GFX1100,
    Target::GFX1151,
    Target::GFX1200,
    Target::GFX1201,
];

/// For slow cases whose subject hardly depends on the generation.
pub(crate) const FEW: &[Target] = &[Target::GFX900, Target::GFX1030, Target::GFX1201];

/// Why a case ended early.
pub(crate) enum Stop {
    Skipped(String),
    Failed(String),
}

impl<E: std::error::Error> From<E> for Stop {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::Failed(format!("{}: {error}", std::panic::Location::caller()))
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

/// Skips the rest of the case unless `what` is there.
pub(crate) fn need(present: bool, what: &str) -> Outcome {
    if present { Ok(()) } else { Err(Stop::Skipped(format!("needs {what}"))) }
}

/// Asserts that a call failed with this kind of `kfd::Error`, and said these things.
macro_rules! assert_refused {
    ($result:expr, $kind:ident $(, $words:expr)*) => {{
        let error = $result.map(drop).expect_err("it should be refused");
        assert_eq!(error.kind(), kfd::ErrorKind::$kind, "refused with: {error}");
        $(assert!(error.to_string().contains($words), "{:?} is not in: {error}", $words);)*
    }};
}
pub(crate) use assert_refused;

/// The case that runs a function, on every tested target unless it says otherwise.
macro_rules! case {
    ($function:ident $(::<$engine:ident>)?) => {
        $crate::harness::Case::new(
            concat!(module_path!(), "::", stringify!($function) $(, "::", stringify!($engine))?),
            $function $(::<$engine>)?,
        )
    };
}
pub(crate) use case;

pub(crate) struct Case {
    pub(super) name: &'static str,
    pub(super) run: fn(&Rig) -> Outcome,
    pub(super) targets: &'static [Target],
    pub(super) machine: Option<fn(Target) -> Builder>,
    pub(super) provokes: &'static [Cause],
    pub(super) environment: Option<(&'static str, &'static str)>,
    pub(super) needs_process: bool,
    pub(super) leaks: bool,
    pub(super) is_ignored: bool,
}

pub(super) fn typical(target: Target) -> Builder {
    Sim::builder().gpu(target)
}

impl Case {
    pub(crate) const fn new(name: &'static str, run: fn(&Rig) -> Outcome) -> Self {
        Self {
            name,
            run,
            targets: TESTED,
            machine: None,
            provokes: &[],
            environment: None,
            needs_process: false,
            leaks: false,
            is_ignored: false,
        }
    }

    pub(crate) const fn on(self, targets: &'static [Target]) -> Self {
        Self { targets, ..self }
    }

    /// It runs on one target, as its subject is the host's code.
    pub(crate) const fn once(self) -> Self {
        self.on(&[Target::GFX1100])
    }

    /// It needs this machine, so it cannot run on a real GPU.
    pub(crate) const fn machine(self, machine: fn(Target) -> Builder) -> Self {
        Self { machine: Some(machine), ..self }
    }

    /// It injects faults or counts calls, so it cannot run on a real GPU.
    pub(crate) const fn simulated(self) -> Self {
        self.machine(typical)
    }

    /// It makes the GPU fail in these ways on purpose. Any other report still fails it.
    pub(crate) const fn provokes(self, provokes: &'static [Cause]) -> Self {
        Self { provokes, ..self }
    }

    /// It runs in a process of its own.
    pub(crate) const fn alone(self) -> Self {
        Self { needs_process: true, ..self }
    }

    pub(crate) const fn with_variable(self, name: &'static str, value: &'static str) -> Self {
        Self { environment: Some((name, value)), ..self.alone() }
    }

    /// It leaves driver objects behind on purpose.
    pub(crate) const fn leaks(self) -> Self {
        Self { leaks: true, ..self.alone() }
    }

    /// It is slow or needs a tool, so it runs only with `--ignored`.
    pub(crate) const fn ignored(self) -> Self {
        Self { is_ignored: true, ..self }
    }
}
