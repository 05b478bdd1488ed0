//! `--profile` and `--inject`: other software GPUs, and broken ones.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use kfd::Target;
use kfd_abi::ioctl;
use kfd_hal::Errno;
use kfd_sim::{Builder, Cause, Driver, Sim};

use super::checks::{self, Check};
use crate::device::DEFAULT_TARGET;

pub(super) const HELP: &str = "\
--inject FAULT is there from the start, FAULT@CHECK for one check, FAULT@CHECK.. from then on:
  stall            rings and waves stop
  reset            the GPU is reset
  lost-interrupts  interrupts are dropped
  no-vram          other processes hold all VRAM
  no-sdma          other processes hold all SDMA queues
  no-cp-dma        the command processor cannot copy or fill
  ioctl:NAME       an ioctl, such as CREATE_QUEUE, fails with EIO
  stale-scalar-cache, stale-vector-cache, stale-instruction-cache, stale-l2, missing-release
                   packets fail to invalidate that cache, or to write L2 back
  hang, crash      the process that runs the check blocks, or ends without a word";

const CACHE_FAULTS: [Cause; 5] = [
    Cause::StaleScalarCache,
    Cause::StaleVectorCache,
    Cause::StaleInstructionCache,
    Cause::StaleL2,
    Cause::MissingRelease,
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Profile {
    Apu,
    SmallBar,
    NoSvm,
    NoAtomics,
    TwoGpus,
    #[value(name = "linux-6.7")]
    Linux6_7,
    #[value(name = "linux-6.12")]
    Linux6_12,
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

/// A strict software GPU, so that a hazard fails its check.
pub(super) fn build(target: Option<Target>, args: &super::Args) -> Result<Arc<Sim>> {
    let mut gpu = kfd_sim::GpuOptions::new(target.unwrap_or(DEFAULT_TARGET));
    let (mut driver, mut gpus) = (Driver::default(), 1);
    for profile in &args.profile {
        match profile {
            Profile::Apu => gpu = gpu.apu(true),
            Profile::SmallBar => gpu = gpu.small_bar(true),
            Profile::NoSvm => gpu = gpu.svm(false),
            Profile::NoAtomics => gpu = gpu.pcie_atomics(false),
            Profile::TwoGpus => gpus = 2,
            Profile::Linux6_7 => driver = Driver::Linux6_7,
            Profile::Linux6_12 => driver = Driver::Linux6_12,
        }
    }
    let builder = std::iter::repeat_n(gpu, gpus).fold(Sim::builder(), Builder::gpu);
    let builder = args.kernel_checks.iter().copied().fold(builder, Builder::check);
    Ok(builder.driver(driver).strict(true).build()?)
}

#[derive(Clone, Copy)]
enum Fault {
    Stall,
    Reset,
    LostInterrupts,
    NoVram,
    NoSdma,
    NoCpDma,
    Ioctl(u32),
    Cache(Cause),
    Hang,
    Crash,
}

/// A value of `--inject`.
#[derive(Clone)]
pub(super) struct Injection {
    text: String,
    fault: Fault,
    /// The first check that meets the fault; `None` if it is there from the start.
    check: Option<&'static str>,
    /// It outlasts that check, and its process.
    lasts: bool,
}

/// The request number of a KFD ioctl, without its size, which the software GPU ignores here.
fn ioctl_named(name: &str) -> Result<u32> {
    let name = name.replace('-', "_").to_ascii_uppercase();
    let short = |name: &str| name.trim_start_matches("AMDKFD_IOC_").to_owned();
    let mut requests =
        (0..=u8::MAX).map(|number| ioctl::AMDKFD_IOCTL_BASE << 8 | u32::from(number));
    requests
        .find(|&request| ioctl::name(request).is_some_and(|known| short(known) == short(&name)))
        .context("KFD has no such ioctl; write one such as CREATE_QUEUE")
}

impl FromStr for Injection {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let lasts = text.ends_with("..");
        let (fault, check) = match text.split_once('@') {
            Some((fault, check)) => {
                (fault, Some(checks::named(check.trim_end_matches(".."))?.name))
            }
            None => (&*text, None),
        };
        let fault = match fault {
            "stall" => Fault::Stall,
            "reset" => Fault::Reset,
            "lost-interrupts" => Fault::LostInterrupts,
            "no-vram" => Fault::NoVram,
            "no-sdma" => Fault::NoSdma,
            "no-cp-dma" => Fault::NoCpDma,
            "hang" => Fault::Hang,
            "crash" => Fault::Crash,
            _ => match fault.strip_prefix("ioctl:") {
                Some(name) => Fault::Ioctl(ioctl_named(name)?),
                None => (CACHE_FAULTS.into_iter().find(|cause| cause.name() == fault))
                    .map(Fault::Cache)
                    .with_context(|| format!("there is no such fault\n\n{HELP}"))?,
            },
        };
        Ok(Self { text, fault, check, lasts })
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::output::escaped(&self.text))
    }
}

impl Injection {
    /// Whether `check` meets it. `stage` is how far the report is, which differs for a probe.
    pub(super) fn strikes(&self, check: &Check, stage: &Check) -> bool {
        let position = |name| checks::all().position(|it| it.name == name);
        self.check.is_some_and(|first| match self.lasts {
            true => position(first) <= position(stage.name),
            false => first == check.name && first == stage.name,
        })
    }

    pub(super) fn is_from_start(&self) -> bool {
        self.check.is_none()
    }
}

pub(super) fn inject<'a>(sim: &Sim, injections: impl Iterator<Item = &'a Injection>) -> Result<()> {
    for injection in injections {
        match injection.fault {
            Fault::Stall => sim.stall(),
            Fault::Reset => sim.reset(0)?,
            Fault::LostInterrupts => sim.drop_interrupts(true),
            Fault::NoVram => sim.leave_vram(0, 0)?,
            Fault::NoSdma => sim.take_sdma_slots(0, u32::MAX)?,
            Fault::NoCpDma => sim.refuse_cp_dma(),
            Fault::Ioctl(request) => sim.fail_ioctl(request, u64::MAX, Errno::EIO),
            Fault::Cache(cause) => sim.ignore_cache_action(cause),
            // Bounded, in case the supervisor is not there to kill us.
            Fault::Hang => std::thread::sleep(Duration::from_secs(600)),
            Fault::Crash => std::process::exit(101),
        }
    }
    Ok(())
}
