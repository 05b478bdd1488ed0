//! `kfd bench`: launch latency, launch rate and copy bandwidth.

mod copies;
mod launches;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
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

/// How long each repetition of some work took, shortest first.
struct Samples(Vec<Duration>);

impl Samples {
    /// Runs `work` once to warm up, then for `time`, and at least three times.
    fn of(time: Duration, mut work: impl FnMut() -> kfd::Result<()>) -> Result<Self> {
        work()?;
        let (began, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < 3 || began.elapsed() < time {
            let started = Instant::now();
            work()?;
            samples.push(started.elapsed());
        }
        samples.sort_unstable();
        Ok(Self(samples))
    }

    /// The seconds within which `percent` of the repetitions ended.
    fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() * percent).div_ceil(100) - 1].as_secs_f64()
    }

    /// Units a second in the median repetition, if each does `units`.
    fn rate(&self, units: usize) -> f64 {
        units as f64 / self.percentile(50)
    }
}

#[derive(Clone, Copy)]
enum Figure {
    Seconds(f64),
    LaunchesPerSecond(f64),
    BytesPerSecond(f64),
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
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    let gpu = choice.open(Needs { no_fallback: true, ..Needs::default() })?;
    gpu.device.set_timeout(Some(TIMEOUT));
    let hardware = gpu.sim.is_none();
    let bytes = args.bytes.unwrap_or(if hardware { 64 << 20 } else { 4 << 20 });
    let mut table = Table { json: args.json, object: Map::new() };
    table.line(&format!("kfd bench on {}\n", gpu.name()))?;

    launches::measure(&gpu.device, args.time, &mut table)
        .and_then(|()| copies::measure(&gpu.device, args.time, bytes, &mut table))
        .map_err(|error| gpu.explain(error))?;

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

#[cfg(test)]
mod tests {
    use super::{Duration, Samples};

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let samples = |count| Samples((1..=count).map(Duration::from_secs).collect());
        assert_eq!([50, 99].map(|percent| samples(3).percentile(percent)), [2.0, 3.0]);
        assert_eq!([50, 99].map(|percent| samples(200).percentile(percent)), [100.0, 198.0]);
        assert_eq!(samples(3).rate(10), 5.0);
    }
}
