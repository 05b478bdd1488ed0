//! `kfd bench`: launch latency, launch rate and copy bandwidth.

use std::time::Duration;

use anyhow::{Result, ensure};
use kfd_cli_tools::bench::{Figure, Report, measure};
use serde_json::{Map, Value, json};

use crate::device::{Choice, Needs};
use crate::{number, output};

/// No single step takes a working GPU this long.
const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_COPY: usize = 1 << 30;
const SOFTWARE_GPU: &str =
    "No hardware ran: these figures are of the software GPU, and say nothing about a real one.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one flat JSON object
    #[arg(long)]
    json: bool,
    /// How long to repeat each measurement
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = duration)]
    time: Duration,
    /// The size of a copy [default: 64 MiB, or 4 MiB on the software GPU]
    #[arg(long, value_name = "BYTES", value_parser = copy_bytes)]
    bytes: Option<usize>,
}

fn duration(text: &str) -> Result<Duration> {
    let time = number::seconds(text)?;
    ensure!(time <= Duration::from_secs(60), "write at most 60 seconds");
    Ok(time)
}

fn copy_bytes(text: &str) -> Result<usize> {
    let bytes = number::parse(text)?;
    ensure!((1..=LARGEST_COPY).contains(&bytes), "write from 1 to {LARGEST_COPY} bytes");
    Ok(bytes)
}

/// The figures so far. As text, each is printed when it comes.
struct Table {
    json: bool,
    object: Map<String, Value>,
}

impl Table {
    fn line(&self, text: &str) -> Result<()> {
        if self.json { Ok(()) } else { output::print(&format!("{text}\n")) }
    }
}

impl Report for Table {
    fn add(&mut self, key: &str, label: &str, figure: Figure) -> Result<()> {
        let (unit, value, shown) = match figure {
            Figure::Seconds(it) => ("microseconds", it * 1e6, format!("{:12.1} µs", it * 1e6)),
            Figure::LaunchesPerSecond(it) => ("per_second", it, format!("{it:12.0} a second")),
            Figure::BytesPerSecond(it) => {
                ("bytes_per_second", it, format!("{:12.3} GB/s", it / 1e9))
            }
        };
        self.object.insert(format!("{key}_{unit}"), value.into());
        self.line(&format!("{label:40}{shown}"))
    }

    fn begin_copies(&mut self, bytes: usize, engine: &str) -> Result<()> {
        self.object.insert("copy_bytes".into(), bytes.into());
        self.object.insert("copy_engine".into(), engine.into());
        self.line(&format!("\ncopies of {bytes} bytes, by {engine}"))
    }
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    let gpu = choice.open(Needs { no_fallback: true, ..Needs::default() })?;
    gpu.device.set_timeout(Some(TIMEOUT));
    let hardware = gpu.is_hardware();
    let bytes = args.bytes.unwrap_or(if hardware { 64 << 20 } else { 4 << 20 });
    let mut table = Table { json: args.json, object: Map::new() };
    table.line(&format!("kfd bench on {}\n", gpu.name()))?;

    measure(&gpu.device, args.time, bytes, &mut table).map_err(|error| gpu.explain(error))?;

    if !args.json {
        return if hardware { Ok(()) } else { table.line(&format!("\n{SOFTWARE_GPU}")) };
    }
    if !hardware {
        eprintln!("note: {SOFTWARE_GPU}");
    }
    table.object.insert("target".into(), json!(gpu.device.target().name()));
    table.object.insert("hardware".into(), json!(hardware));
    output::print(&format!("{:#}\n", Value::from(table.object)))
}
