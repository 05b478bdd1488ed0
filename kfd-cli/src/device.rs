//! `--device`: which GPU a command runs on.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use kfd::{CodeLocation, Context, ContextOptions, Device, Target};
use kfd_elf_loader::{CodeObject, Feature, TargetId, for_each_object, select, select_first};
use kfd_hal::{Errno, Kfd, Linux, OpenError, Os};
use kfd_sim::__private::session::{self, parse_hazard};
use kfd_sim::{Cause, Class, Report, Sim, SourceLine};

use crate::checking::Checking;
use crate::number;

pub(crate) const DEFAULT_TARGET: Target = Target::GFX1100;

/// The value of `--device`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Choice {
    #[default]
    Any,
    Real(usize),
    Sim(Option<Target>),
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        match text.split_once(':') {
            None if text.is_empty() => Ok(Self::Any),
            None if text == "sim" => Ok(Self::Sim(None)),
            Some(("sim", target)) => Ok(Self::Sim(Some(target.trim().parse()?))),
            _ => number::parse(&text)
                .map(Self::Real)
                .map_err(|_| anyhow!("write a GPU's number, sim or sim:TARGET")),
        }
    }
}

/// The options of a command that runs the user's code, for what the software GPU finds in it.
#[derive(clap::Args)]
pub(crate) struct Hazards {
    /// On the software GPU, fail at the first hazard. This is the default
    #[arg(long)]
    pub(crate) strict: bool,
    /// On the software GPU, ignore one kind of hazard, named as in its report; may repeat
    #[arg(long, value_name = "HAZARD", value_delimiter = ',', value_parser = parse_hazard)]
    pub(crate) allow: Vec<Cause>,
}

/// What a command asks of its GPU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs<'a> {
    /// The code to run. It picks among real GPUs, and gives plain `sim` its target.
    pub(crate) code: Option<&'a [u8]>,
    /// The hazards that the software GPU ignores.
    pub(crate) allowed: &'a [Cause],
    /// What else it is to find out.
    pub(crate) checking: Option<&'a Checking>,
    /// Any other is a warning, and does not stop it. Only for results that are not kept.
    pub(crate) lenient: bool,
    /// The results would mislead if the software GPU stood in unasked.
    pub(crate) no_fallback: bool,
}

/// An open device, and the software GPU if that is what it is.
pub(crate) struct Gpu {
    pub(crate) device: Device,
    pub(crate) sim: Option<Arc<Sim>>,
}

impl Choice {
    /// The system that holds the chosen GPU, without opening anything.
    pub(crate) fn os(self) -> Result<Arc<dyn Os>> {
        Ok(match self {
            Self::Sim(target) => Sim::new(target.map_or(DEFAULT_TARGET, processor))?,
            _ => Arc::new(Linux),
        })
    }

    pub(crate) fn open(self, needs: Needs<'_>) -> Result<Gpu> {
        let is_checked = needs.checking.is_some_and(Checking::is_wanted);
        let context = match self {
            Self::Sim(target) => return open_sim(target, needs),
            Self::Any if is_checked => return open_sim(None, needs),
            Self::Real(_) if is_checked => {
                bail!(Checking::NEEDS_SOFTWARE_GPU)
            }
            _ => Context::open(),
        };
        let context = match context {
            Err(error) if self == Self::Any && !needs.no_fallback && is_driver_missing(&error) => {
                let gpu = open_sim(None, needs)?;
                eprintln!(
                    "note: there is no /dev/kfd, so this runs on the software GPU ({})",
                    gpu.device.target()
                );
                return Ok(gpu);
            }
            Err(error) => bail!("{error}\nTo use the software GPU instead, add --device sim"),
            Ok(context) => context,
        };
        let device = match (self, needs.code) {
            (Self::Real(index), _) => context.device(index)?,
            (_, None) => context.device(0)?,
            (_, Some(code)) => {
                // If none fits, loading on the first says why.
                let fitting =
                    context.devices().flatten().find(|it| select_first(code, &it.isa()).is_ok());
                fitting.map_or_else(|| context.device(0), Ok)?
            }
        };
        Ok(Gpu { device, sim: None })
    }
}

/// Whether `kfd sim` runs this command, so that `/dev/kfd` is the software GPU.
pub(crate) fn is_under_kfd_sim() -> bool {
    std::env::var_os(OsStr::from_bytes(session::VARIABLE.to_bytes())).is_some()
}

/// A generic target is no device; its first member stands for it.
pub(crate) fn processor(target: Target) -> Target {
    target.members().first().copied().unwrap_or(target)
}

/// The supported target that `code` is built for, the default if it holds that.
pub(crate) fn target_of(code: &[u8]) -> Option<TargetId> {
    let mut best: Option<TargetId> = None;
    // A bad file is reported when it is loaded.
    let _ = for_each_object(code, |found| {
        if let Ok(id) = found.parse().map(|object| object.target_id())
            && id.target.is_supported()
            && best.is_none_or(|best| {
                !DEFAULT_TARGET.runs(best.target) && DEFAULT_TARGET.runs(id.target)
            })
        {
            best = Some(id);
        }
        Ok::<(), kfd_elf_loader::Error>(())
    });
    best
}

fn is_driver_missing(error: &kfd::Error) -> bool {
    let open = error.downcast_ref::<OpenError>();
    open.is_some_and(|open| open.path() == Kfd::PATH && open.errno() == Errno::ENOENT)
}

fn open_sim(target: Option<Target>, needs: Needs<'_>) -> Result<Gpu> {
    let built_for = needs.code.filter(|_| target.is_none()).and_then(target_of);
    let target = target.or(built_for.map(|id| id.target).filter(|&it| !DEFAULT_TARGET.runs(it)));
    let mut builder =
        Sim::builder().gpu(target.map_or(DEFAULT_TARGET, processor)).strict(!needs.lenient);
    builder = needs.allowed.iter().fold(builder, |builder, &cause| builder.allow(cause));
    builder = needs.checking.into_iter().fold(builder, |builder, it| it.apply(builder));
    if needs.lenient {
        builder = builder.on_report(|report| {
            if report.class() == Class::Hazard {
                eprintln!("warning: {report}{}", remedy(report));
            }
        });
    }
    let sim = builder.build()?;
    let mut options = ContextOptions::new().os(sim.clone());
    if let Some(xnack @ (Feature::On | Feature::Off)) = built_for.map(|id| id.xnack) {
        options = options.xnack(xnack == Feature::On);
    }
    let device = options
        .open()
        .and_then(|context| context.device(0))
        .context("cannot start the software GPU")?;
    Ok(Gpu { device, sim: Some(sim) })
}

/// The runtime sizes scratch and LDS as it is told, so these hazards are the user's to mend.
fn remedy(report: &Report) -> &'static str {
    match report.cause {
        Cause::WrongScratch => "\nThe stack overflowed; raise --stack",
        Cause::LdsBeyondSize => "\nIf the kernel has dynamic LDS, raise `kfd launch --lds`",
        _ => "",
    }
}

impl Gpu {
    /// The software GPU's account of what stopped it.
    pub(crate) fn report(&self) -> Option<Report> {
        let mut problems = self.sim.as_ref()?.problems();
        let fatal = problems.iter().position(|report| report.class() != Class::Hazard);
        fatal.or(problems.len().checked_sub(1)).map(|index| problems.swap_remove(index))
    }

    /// Adds that account to a fault.
    pub(crate) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let fault = error.chain().find_map(|cause| cause.downcast_ref::<kfd::Error>()?.fault());
        match (fault, self.report()) {
            // The driver's only way to say that the model gave up is a reset.
            (Some(_), Some(report))
                if matches!(report.class(), Class::Hazard | Class::NotModelled) =>
            {
                anyhow!("the software GPU stopped: {report}{}", remedy(&report))
            }
            (Some(fault), Some(report)) if fault.diagnosis.is_none() => {
                anyhow!("{error:#}\nThe software GPU says: {report}")
            }
            _ => error,
        }
    }

    /// As [`Self::explain`], with the source line of a trap in `code`.
    pub(crate) fn explain_in(&self, code: &[u8], error: anyhow::Error) -> anyhow::Error {
        let cause = error.chain().find_map(|cause| cause.downcast_ref::<kfd::Error>());
        let has_lines = self.report().is_some_and(|report| !report.source.is_empty());
        match cause.filter(|_| !has_lines).map(|cause| self.source_of(cause, code)) {
            Some(lines) if !lines.is_empty() => anyhow!("{:#}{lines}", self.explain(error)),
            _ => self.explain(error),
        }
    }

    /// The source lines of a trap in `code`, each after a line break. A real GPU gives only its address.
    pub(crate) fn source_of(&self, error: &kfd::Error, code: &[u8]) -> String {
        let mut lines = Vec::new();
        if let Some(CodeLocation { function: Some(name), offset, .. }) =
            error.fault().and_then(|it| it.location.as_ref())
        {
            // The file has been loaded, so it is sound.
            let _ = select(code, &self.device.isa().with_siblings(true), |file| {
                let start = CodeObject::parse(&file).ok().and_then(|object| {
                    object.functions().find(|it| it.name.to_string() == *name).map(|it| it.offset)
                });
                if let Some(start) = start.filter(|_| lines.is_empty()) {
                    lines = SourceLine::find(&file, start + offset);
                }
            });
        }
        let verbs = std::iter::once("at").chain(std::iter::repeat("inlined at"));
        verbs.zip(lines).map(|(verb, line)| format!("\n    {verb} {line}")).collect()
    }

    pub(crate) fn is_hardware(&self) -> bool {
        self.sim.is_none() && !is_under_kfd_sim()
    }

    /// Such as "gfx1100 (software GPU)".
    pub(crate) fn name(&self) -> String {
        let target = self.device.target();
        match self.is_hardware() {
            false => format!("{target} (software GPU)"),
            true => format!("{target} (GPU {})", self.device.index()),
        }
    }
}
