//! The file in which every process of a session notes what its queues do.
//!
//! A line has these fields, with tabs between them: process, GPU, queue, an id and the time. Then
//! a start has the engine, the kind, the name and details; and an end only new details, if any.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::time::Duration;

use super::Session;
use crate::Builder;

const TIMELINE: &str = "timeline";

/// One thing that one queue did.
#[derive(Clone, Debug)]
pub struct Activity {
    /// The id of the process that has the queue.
    pub process: u32,
    /// The index of the GPU.
    pub gpu: usize,
    /// Such as `compute queue 2`.
    pub queue: String,
    /// `launch`, `copy` or `wait`.
    pub kind: String,
    /// The kernel's name, or else the kind.
    pub name: String,
    /// A launch's grid, or a copy's length.
    pub details: String,
    /// On `CLOCK_MONOTONIC`.
    pub start: Duration,
    /// `None` if it never ended.
    pub end: Option<Duration>,
}

impl Session {
    /// Has the processes that start from now on keep a timeline.
    pub fn begin_timeline(&self) -> io::Result<()> {
        File::create(self.0.join(TIMELINE)).map(drop)
    }

    /// Has the machine write to the timeline, if there is one.
    pub fn with_timeline(&self, mut builder: Builder) -> Builder {
        if self.0.join(TIMELINE).exists() {
            let session = self.clone();
            builder.options.timeline = Some(Arc::new(move |line| session.append(TIMELINE, line)));
        }
        builder
    }

    /// The first `most` activities, and how many more there were.
    pub fn read_timeline(&self, most: usize) -> io::Result<(Vec<Activity>, u64)> {
        let (mut all, mut indices, mut more) = (Vec::<Activity>::new(), HashMap::new(), 0);
        for line in BufReader::new(File::open(self.0.join(TIMELINE))?).lines() {
            let line = line?;
            let fields: Vec<_> = line.split('\t').collect();
            // A process that was killed may have left half a line.
            let mut take = || {
                let [process, gpu, queue, id, time, ref rest @ ..] = fields[..] else {
                    return None;
                };
                let (process, gpu) = (process.parse().ok()?, gpu.parse().ok()?);
                let key = (process, gpu, id.parse::<u64>().ok()?);
                let time = Duration::from_nanos(time.parse().ok()?);
                match *rest {
                    [_, _, _, _] if all.len() == most => more += 1,
                    [engine, kind, name, details] => {
                        let [kind, name, details] = [kind, name, details].map(String::from);
                        let (queue, start, end) = (format!("{engine} queue {queue}"), time, None);
                        indices.insert(key, all.len());
                        all.push(Activity { process, gpu, queue, kind, name, details, start, end });
                    }
                    [details] => {
                        let activity = &mut all[*indices.get(&key)?];
                        activity.end = Some(time);
                        if !details.is_empty() {
                            activity.details = details.into();
                        }
                    }
                    _ => {}
                }
                Some(())
            };
            take();
        }
        Ok((all, more))
    }
}
