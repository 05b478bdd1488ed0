//! A machine described in text, as on the command line.

use std::io;

use serde::{Deserialize, Serialize};

use crate::{Builder, Cause, Class, GpuOptions, Sim};

/// The options of `kfd sim` that reach the model.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Settings {
    /// Each a [`GpuOptions`].
    pub gpus: Vec<String>,
    /// A [`Driver`](crate::Driver).
    pub driver: String,
    /// Each as [`parse_hazard`] takes it.
    pub allowed: Vec<String>,
    /// Each a [`Check`](crate::Check).
    pub checks: Vec<String>,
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
            let mut builder = Sim::builder().driver(self.driver.parse()?);
            for gpu in &self.gpus {
                builder = builder.gpu(gpu.parse::<GpuOptions>()?);
            }
            for hazard in &self.allowed {
                builder = builder.allow(parse_hazard(hazard)?);
            }
            for check in &self.checks {
                builder = builder.check(check.parse()?);
            }
            Ok::<_, String>(builder.stats(self.stats).strict(self.strict).threads(self.threads))
        };
        describe().map_err(io::Error::other)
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
