//! A report as text, and as data.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Cause, Class, Report, SourceLine};

/// Such as `+0x40`. A function that a kernel calls may lie before it.
pub(crate) fn signed_offset(offset: i64) -> String {
    format!("{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())
}

impl Report {
    fn write_place(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = self.kernel.as_ref().map(|kernel| kernel.escape_debug());
        let instruction = self.pc.map(|pc| {
            let text = self.instruction.as_deref().unwrap_or("an instruction");
            match kernel.clone().zip(self.offset).filter(|_| self.is_named()) {
                Some((kernel, offset)) => format!("`{text}` at {kernel}{}", signed_offset(offset)),
                None => format!("`{text}` at {pc:#x}"),
            }
        });
        let place = [
            self.gpu.map(|gpu| format!("GPU {gpu}")),
            self.queue.map(|queue| format!("queue {queue}")),
            self.packet.clone().filter(|_| !self.is_the_kernels_own()),
            kernel.map(|kernel| format!("kernel {kernel}")),
            instruction,
            self.workgroup.map(|[x, y, z]| format!("workgroup ({x}, {y}, {z})")),
            self.wave.map(|wave| format!("wave {wave}")),
            self.lane.map(|lane| format!("lane {lane}")),
            self.address.map(|address| format!("address {address:#x}")),
        ];
        let place: Vec<_> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, " [{}]", place.join(", "))?;
        }
        let mut verbs = std::iter::once("at").chain(std::iter::repeat("inlined at"));
        self.source
            .iter()
            .zip(&mut verbs)
            .try_for_each(|(line, verb)| write!(f, "\n    {verb} {line}"))
    }

    /// Whether the packet that launched the kernel has no part in it.
    fn is_the_kernels_own(&self) -> bool {
        use Cause::*;
        let causes =
            [OutOfBounds, UseAfterFree, ReadOnlyArgument, Uninitialised, Race, MissingWait];
        self.is_named() && causes.contains(&self.cause)
    }

    fn is_named(&self) -> bool {
        self.kernel.as_ref().is_some_and(|name| !name.starts_with('<'))
    }
}

/// The fields have their own names, and addresses are strings in hexadecimal.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let hex = |address: Option<u64>| address.map(|it| format!("{it:#x}"));
        let mut out = serializer.serialize_struct("Report", 19)?;
        out.serialize_field("class", self.class().name())?;
        out.serialize_field("cause", self.cause.name())?;
        out.serialize_field("message", &self.message)?;
        out.serialize_field("count", &self.count)?;
        out.serialize_field("errno", &self.errno.map(|errno| errno.raw()))?;
        out.serialize_field("gpu", &self.gpu)?;
        out.serialize_field("queue", &self.queue)?;
        out.serialize_field("packet", &self.packet)?;
        out.serialize_field("kernel", &self.kernel)?;
        out.serialize_field("pc", &hex(self.pc))?;
        out.serialize_field("offset", &self.offset)?;
        out.serialize_field("source", &self.source)?;
        out.serialize_field("instruction", &self.instruction)?;
        out.serialize_field("workgroup", &self.workgroup)?;
        out.serialize_field("wave", &self.wave)?;
        out.serialize_field("lane", &self.lane)?;
        out.serialize_field("address", &hex(self.address))?;
        out.serialize_field("data", &self.data)?;
        out.serialize_field("other", &self.other)?;
        out.end()
    }
}

impl Serialize for SourceLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = serializer.serialize_struct("SourceLine", 4)?;
        out.serialize_field("file", &self.file)?;
        out.serialize_field("line", &self.line)?;
        out.serialize_field("column", &self.column)?;
        out.serialize_field("function", &self.function)?;
        out.end()
    }
}

impl Class {
    fn name(self) -> &'static str {
        match self {
            Self::Hazard => "hazard",
            Self::Refusal => "refused",
            Self::Fault => "fault",
            Self::NotModelled => "not modelled",
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class() {
            class @ Class::NotModelled => write!(f, "{}: {}", class.name(), self.message)?,
            class => write!(f, "{} ({}): {}", class.name(), self.cause, self.message)?,
        }
        if let Some(data) = &self.data {
            write!(f, ": {data}")?;
        }
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        self.write_place(f)?;
        self.other.as_ref().map_or(Ok(()), |other| {
            write!(f, "\n  {}:", other.message)?;
            other.write_place(f)
        })
    }
}
