//! What was recorded, and its JSON form.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::time::Duration;

use kfd_elf_loader::Name;

/// What a queue was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// Running a kernel.
    Launch,
    /// Copying or filling.
    Copy,
    /// Waiting for another queue, a signal or a word of memory.
    Wait,
    /// Running a batch that was made before recording began.
    Batch,
}

/// One thing that one queue did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The index of the GPU.
    pub device: usize,
    /// Such as `compute queue 2`, with the driver's number.
    pub queue: String,
    /// What sort of work it was.
    pub kind: SpanKind,
    /// Its label, or else the kernel's name, `copy`, `fill`, `wait` or `batch`.
    pub name: String,
    /// Such as `groups=4,1,1 block=64,1,1` or `bytes=4096`, after the usual name if it has a label.
    pub details: String,
    /// From the start of the recording.
    pub start: Duration,
    /// The same; `None` if it was still under way, or was stopped.
    pub end: Option<Duration>,
}

impl Span {
    /// One that has begun, with no details.
    pub fn new(
        device: usize,
        queue: String,
        kind: SpanKind,
        name: String,
        start: Duration,
    ) -> Self {
        Self { device, queue, kind, name, details: String::new(), start, end: None }
    }
}

/// What queues did while a [`Recorder`](crate::Recorder) lived. It prints as JSON in Chrome's trace
/// event format, which Perfetto opens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timeline {
    /// Each queue's are in the order of their start.
    pub spans: Vec<Span>,
    /// How long the recording took. Unfinished spans are drawn up to here.
    pub length: Duration,
    /// How many spans came after the first [`MAX_SPANS`](Self::MAX_SPANS), and were not kept.
    pub left_out: u64,
}

impl Timeline {
    /// The most that one recording keeps.
    pub const MAX_SPANS: usize = 1_000_000;
}

struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // No control character is left after `Name`.
        let text = Name::new(self.0.as_bytes()).to_string();
        write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

struct Microseconds(Duration);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0.as_micros(), self.0.subsec_nanos() % 1000)
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // For each queue, its tracks with the time at which each is free. Spans of one track must
        // not overlap.
        let mut queues = BTreeMap::<_, Vec<(usize, Duration)>>::new();
        let (mut tracks, mut separator) = (0, "");
        f.write_str("{\"traceEvents\":[")?;
        for span in &self.spans {
            // Perfetto takes a GPU for a process and a queue for a thread, and 0 for neither.
            let (pid, end) = (span.device + 1, span.end.unwrap_or(self.length).max(span.start));
            let own = queues.entry((span.device, &span.queue)).or_default();
            f.write_str(core::mem::replace(&mut separator, ","))?;
            let index = own.iter().position(|&(_, free)| free <= span.start).unwrap_or(own.len());
            if index == own.len() {
                tracks += 1;
                own.push((tracks, end));
                let gpu = alloc::format!("GPU {}", span.device);
                for (key, name) in [("process_name", &gpu), ("thread_name", &span.queue)] {
                    write!(
                        f,
                        "\n{{\"ph\":\"M\",\"pid\":{pid},\"tid\":{tracks},\"name\":\"{key}\","
                    )?;
                    write!(f, "\"args\":{{\"name\":{}}}}},", Quoted(name))?;
                }
            }
            own[index].1 = end;
            let category = match span.kind {
                SpanKind::Launch => "launch",
                SpanKind::Copy => "copy",
                SpanKind::Wait => "wait",
                SpanKind::Batch => "batch",
            };
            write!(f, "\n{{\"ph\":\"X\",\"pid\":{pid},\"tid\":{},", own[index].0)?;
            write!(f, "\"cat\":\"{category}\",\"name\":{},", Quoted(&span.name))?;
            write!(
                f,
                "\"ts\":{},\"dur\":{},",
                Microseconds(span.start),
                Microseconds(end - span.start)
            )?;
            let (details, finished) = (Quoted(&span.details), span.end.is_some());
            write!(f, "\"args\":{{\"details\":{details},\"finished\":{finished}}}}}")?;
        }
        write!(
            f,
            "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{{\"left_out\":{}}}}}",
            self.left_out
        )?;
        f.write_char('\n')
    }
}
