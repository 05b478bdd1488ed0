//! Measures launch latency, launch rate and copy bandwidth.

mod copies;
mod launches;

use std::time::{Duration, Instant};

use anyhow::Result;
use kfd::Device;

/// A measured value.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    /// A latency.
    Seconds(f64),
    /// A rate of launches.
    LaunchesPerSecond(f64),
    /// A bandwidth.
    BytesPerSecond(f64),
}

/// Takes the figures as they come.
pub trait Report {
    /// `key` names the figure for scripts, and `label` for people.
    fn add(&mut self, key: &str, label: &str, figure: Figure) -> Result<()>;
    /// The figures that follow are for copies of `bytes`, by `engine`.
    fn begin_copies(&mut self, bytes: usize, engine: &str) -> Result<()>;
}

/// Repeats each measurement for `time`. A copy has `bytes`.
pub fn measure(gpu: &Device, time: Duration, bytes: usize, report: &mut dyn Report) -> Result<()> {
    launches::measure(gpu, time, report)?;
    copies::measure(gpu, time, bytes, report)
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
