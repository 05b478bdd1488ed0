//! A machine described in text, as on the command line.

use std::io;

use kfd_abi::Target;

use crate::{Builder, Cause, Check, Class, Driver, GpuOptions, Sim};

const HEADING: &str = concat!("kfd-sim ", env!("CARGO_PKG_VERSION"));

/// The options of `kfd sim` that reach the model.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Each as [`parse_gpu`] takes it.
    pub gpus: Vec<String>,
    /// As [`parse_driver`] takes it.
    pub driver: String,
    /// Each as [`parse_hazard`] takes it.
    pub allowed: Vec<String>,
    /// Each as [`Builder::check`].
    pub checks: Vec<Check>,
    /// As [`Builder::stats`].
    pub stats: bool,
    /// As [`Builder::threads`].
    pub threads: usize,
    /// As [`Builder::strict`].
    pub strict: bool,
    /// Whether ioctls and packets are printed.
    pub trace: bool,
}

impl Settings {
    /// The machine, with nowhere to send its reports and its trace yet.
    pub fn builder(&self) -> io::Result<Builder> {
        let describe = || {
            let mut builder = Sim::builder().driver(parse_driver(&self.driver)?);
            for gpu in &self.gpus {
                builder = builder.gpu(parse_gpu(gpu)?);
            }
            for hazard in &self.allowed {
                builder = builder.allow(parse_hazard(hazard)?);
            }
            builder = self.checks.iter().copied().fold(builder, Builder::check);
            Ok::<_, String>(builder.stats(self.stats).strict(self.strict).threads(self.threads))
        };
        describe().map_err(io::Error::other)
    }

    pub(super) fn to_text(&self) -> String {
        let Self { gpus, driver, allowed, checks, stats, threads, strict, trace } = self;
        let checks: String = checks.iter().map(|check| format!("{check} ")).collect();
        let (gpus, allowed) = (gpus.join(" "), allowed.join(" "));
        format!(
            "{HEADING}\n{gpus}\n{driver}\n{allowed}\n{checks}\n{stats}\n{threads}\n{strict}\n{trace}\n"
        )
    }

    pub(super) fn from_text(text: &str) -> io::Result<Self> {
        let words = |line: &str| line.split_whitespace().map(str::to_owned).collect();
        let read = || match text.lines().collect::<Vec<_>>()[..] {
            [HEADING, gpus, driver, allowed, checks, stats, threads, strict, trace] => Some(Self {
                gpus: words(gpus),
                driver: driver.to_owned(),
                allowed: words(allowed),
                checks: checks
                    .split_whitespace()
                    .map(|it| it.parse().ok())
                    .collect::<Option<_>>()?,
                stats: stats.parse().ok()?,
                threads: threads.parse().ok()?,
                strict: strict.parse().ok()?,
                trace: trace.parse().ok()?,
            }),
            _ => None,
        };
        let mismatch = format!("the library is {HEADING} and the command is not; build both anew");
        read().ok_or_else(|| io::Error::other(mismatch))
    }
}

/// Reads a target and its options, such as `gfx1100,small-bar,vram=0x10000000`.
pub fn parse_gpu(text: &str) -> Result<GpuOptions, String> {
    let mut parts = text.split(',');
    let target = parts.next().unwrap_or_default().parse::<Target>();
    let gpu = GpuOptions::new(target.map_err(|error| error.to_string())?);
    parts.try_fold(gpu, |gpu, option| {
        Ok(match option.split_once('=') {
            None if option == "small-bar" => gpu.small_bar(true),
            None if option == "apu" => gpu.apu(true),
            None if option == "no-svm" => gpu.svm(false),
            None if option == "no-atomics" => gpu.pcie_atomics(false),
            Some(("vram", bytes)) => gpu.vram_bytes(number(bytes)?),
            Some(("hive", hive)) => gpu.xgmi_hive(number(hive)?),
            Some(("xccs", count)) => gpu.xccs(number(count)?),
            _ => {
                return Err(format!(
                    "a GPU has no option {option:?}; there are small-bar, apu, no-svm, no-atomics, \
                     vram=BYTES, hive=N and xccs=N"
                ));
            }
        })
    })
}

fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |hex| (hex, 16));
    let value = u64::from_str_radix(digits, radix).ok().and_then(|value| value.try_into().ok());
    value.ok_or_else(|| format!("{text:?} is not a number of at most {} bits", 8 * size_of::<T>()))
}

/// Reads the release of Linux whose driver is modelled.
pub fn parse_driver(text: &str) -> Result<Driver, String> {
    match text {
        "6.7" => Ok(Driver::Linux6_7),
        "6.12" => Ok(Driver::Linux6_12),
        "latest" => Ok(Driver::Latest),
        _ => Err(format!("no driver {text:?} is modelled; choose 6.7, 6.12 or latest")),
    }
}

/// Reads a hazard's name, as reports give it.
pub fn parse_hazard(text: &str) -> Result<Cause, String> {
    let hazards = || Cause::ALL.iter().copied().filter(|cause| cause.class() == Class::Hazard);
    hazards().find(|cause| cause.name() == text).ok_or_else(|| {
        let names: Vec<_> = hazards().map(Cause::name).collect();
        format!("there is no hazard {text:?}; there are {}", names.join(", "))
    })
}
