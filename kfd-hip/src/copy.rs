//! Copies between any two kinds of memory, in a stream's order.

use std::sync::Arc;

use kfd::{Buffer, Memory, Rows};

use crate::error::{Result, ensure, valid};
use crate::memory::{Allocations, Kind};
use crate::pointers::Address;
use crate::stream::Stream;
use crate::sys::*;
use crate::work::{Command, Work};

/// Plain host memory goes through pieces of this size, the largest that the runtime pools.
const PIECE_BYTES: usize = 512 << 10;
const PIECES_IN_FLIGHT: usize = 16;
const STAGING: Memory = Memory::gtt().coherent().uncached();

/// One end of a copy: where its first row starts, and how far apart its rows do.
pub(crate) type End = (Address, usize);

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) width: usize,
    pub(crate) height: usize,
}

impl Size {
    /// From the start of the first row to the end of the last.
    pub(crate) fn span(self, pitch: usize) -> Result<usize> {
        let span = (self.height - 1).checked_mul(pitch).and_then(|it| it.checked_add(self.width));
        span.ok_or(hipErrorInvalidValue)
    }

    fn rows(self, pitch: usize) -> Rows {
        Rows { width: self.width, height: self.height, pitch }
    }

    /// Parts that fit a piece of staging memory, each with its first row and column.
    fn pieces(self) -> impl Iterator<Item = ((usize, usize), Self)> {
        let (Self { width, height }, rows) = (self, (PIECE_BYTES / self.width).max(1));
        (0..height).step_by(rows).flat_map(move |row| {
            (0..width).step_by(PIECE_BYTES).map(move |column| {
                let (width, height) = (PIECE_BYTES.min(width - column), rows.min(height - row));
                ((row, column), Self { width, height })
            })
        })
    }
}

/// Rows that a GPU can reach.
#[derive(Clone)]
struct Mapped {
    buffer: Arc<Buffer<u8>>,
    pitch: usize,
}

/// Rows of plain host memory, which have been probed.
#[derive(Clone, Copy)]
struct Plain {
    start: Address,
    pitch: usize,
}

impl Mapped {
    fn new(buffer: Buffer<u8>, pitch: usize) -> Self {
        Self { buffer: buffer.into(), pitch }
    }

    fn staging(stream: &Stream, size: Size) -> Result<Self> {
        Ok(Self::new(stream.gpu.device.alloc_in(size.width * size.height, STAGING)?, size.width))
    }

    fn at(&self, (row, column): (usize, usize)) -> Result<Self> {
        Ok(Self::new(self.buffer.slice(row * self.pitch + column..)?, self.pitch))
    }

    fn copy_from(&self, from: &Self, size: Size) -> Work {
        let (to, rows) = (self.buffer.clone(), size.rows(self.pitch));
        Work::Command(Command::Copy { to, rows, from: from.buffer.clone(), from_pitch: from.pitch })
    }

    fn write(&self, from: Plain, size: Size) -> Result {
        let mut buffer = self.buffer.slice(..)?;
        (0..size.height).try_for_each(|row| {
            // SAFETY: the program has asked for these bytes to be read.
            let bytes = unsafe { from.at((row, 0))?.start.bytes(size.width) };
            Ok(buffer.write(row * self.pitch, bytes)?)
        })
    }

    fn read(&self, to: Plain, size: Size) -> Result {
        (0..size.height).try_for_each(|row| {
            // SAFETY: the program has asked for these bytes to be written.
            let bytes = unsafe { to.at((row, 0))?.start.bytes_mut(size.width) };
            Ok(self.buffer.read(row * self.pitch, bytes)?)
        })
    }

    fn is_within_reach(&self, stream: &Stream) -> bool {
        self.buffer.map_on(&stream.gpu.device).is_ok()
    }
}

impl Plain {
    fn at(self, (row, column): (usize, usize)) -> Result<Self> {
        Ok(Self { start: self.start.add(row * self.pitch + column)?, ..self })
    }

    fn copy_from(self, from: Self, size: Size) -> Result {
        (0..size.height).try_for_each(|row| {
            let (to, from) = (self.at((row, 0))?.start, from.at((row, 0))?.start);
            // SAFETY: the program has asked for this copy.
            unsafe { to.as_ptr::<u8>().copy_from(from.as_ptr(), size.width) };
            Ok(())
        })
    }
}

enum Side {
    /// With whether the host's own copies serve it better than staging through the stream.
    Mapped(Mapped, bool),
    Plain(Plain),
}

impl Side {
    fn find(
        (stream, memory): (&Stream, &Allocations),
        (start, pitch): End,
        size: Size,
        is_written: bool,
    ) -> Result<Self> {
        valid(!start.is_null())?;
        let span = size.span(pitch)?;
        let Some(place) = memory.find(start) else {
            return start.probe(span, is_written).map(|()| Self::Plain(Plain { start, pitch }));
        };
        let mapped = Mapped::new(place.buffer(span)?, pitch);
        // Those use a copy engine. For a variable, they would wait for other streams' launches.
        let is_bulk = size.width > 2 * PIECE_BYTES && place.allocation.kind != Kind::Foreign;
        let by_host = is_bulk || !mapped.is_within_reach(stream);
        Ok(Self::Mapped(mapped, by_host))
    }
}

/// Plain host memory has been read or written when this returns, unless the stream is capturing.
pub(crate) fn copy(
    (stream, memory): (&Arc<Stream>, &Allocations),
    (mut to, mut from): (End, End),
    mut size: Size,
    kind: hipMemcpyKind,
) -> Result {
    let is_known = kind <= hipMemcpyDefault || kind == hipMemcpyDeviceToDeviceNoCU;
    ensure(is_known, hipErrorInvalidMemcpyDirection)?;
    if size.width == 0 || size.height == 0 {
        return Ok(());
    }
    if size.height == 1 || [to.1, from.1] == [size.width; 2] {
        size = Size { width: size.span(size.width)?, height: 1 };
        (to.1, from.1) = (size.width, size.width);
    }
    let first_part = |(start, pitch): End| memory.first_part(start, size.span(pitch).ok()?);
    if first_part(to).or(first_part(from)).is_some() {
        return in_mappings(memory, &[to, from], size, &|at, width| {
            let (to, from) = ((at[0], width), (at[1], width));
            copy((stream, memory), (to, from), Size { width, height: 1 }, kind)
        });
    }
    let find = |end, is_written| Side::find((stream, memory), end, size, is_written);
    let (target, source) = (find(to, true)?, find(from, false)?);
    let starts = (to.0.get(), from.0.get());
    match (target, source) {
        (Side::Plain(to), Side::Plain(from)) => {
            valid([hipMemcpyHostToHost, hipMemcpyDefault].contains(&kind))?;
            on_host(stream, move || to.copy_from(from, size))
        }
        (Side::Mapped(to, true), Side::Plain(from)) => {
            on_host(stream, move || to.write(from, size))
        }
        (Side::Plain(to), Side::Mapped(from, true)) => on_host(stream, move || from.read(to, size)),
        (Side::Mapped(to, false), Side::Plain(from)) => upload(stream, &to, from, size),
        (Side::Plain(to), Side::Mapped(from, false)) => download(stream, to, &from, size),
        (Side::Mapped(to, _), Side::Mapped(from, _)) => {
            if !(to.is_within_reach(stream) && from.is_within_reach(stream)) {
                return stream.submit(host_work(move || through_host(&to, &from, size)));
            }
            if starts.0 < starts.1 + from.buffer.len() && starts.1 < starts.0 + to.buffer.len() {
                // The runtime refuses bytes that overlap, and HIP does not.
                let between = stream.gpu.device.alloc(size.width * size.height)?;
                let between = Mapped::new(between, size.width);
                stream.submit(between.copy_from(&from, size))?;
                return stream.submit(to.copy_from(&between, size));
            }
            stream.submit(to.copy_from(&from, size))
        }
    }
}

/// Cuts rows where they cross from one mapping into the next. `each` gets the start of a part at each
/// end, and its length; but no part at all if a row runs out of its mappings.
pub(crate) fn in_mappings(
    memory: &Allocations,
    ends: &[End],
    Size { width, height }: Size,
    each: &dyn Fn(&[Address], usize) -> Result,
) -> Result {
    let is_mapped = |start| memory.find(start).is_some_and(|it| it.allocation.kind == Kind::Mapped);
    let walk = |each: &dyn Fn(&[Address], usize) -> Result| {
        for row in 0..height {
            let mut column = 0;
            while column < width {
                let starts = ends.iter().map(|&(start, pitch)| start.add(row * pitch + column));
                let (starts, rest) = (starts.collect::<Result<Vec<_>>>()?, width - column);
                let part = starts.iter().filter_map(|&start| memory.first_part(start, rest)).min();
                each(&starts, part.unwrap_or(rest))?;
                column += part.unwrap_or(rest);
            }
        }
        Ok(())
    };
    ends.iter().try_for_each(|&(_, pitch)| Size { width, height }.span(pitch).map(drop))?;
    walk(&|starts, _| {
        valid(starts.iter().zip(ends).all(|(&at, end)| is_mapped(at) == is_mapped(end.0)))
    })?;
    walk(each)
}

fn host_work(work: impl Fn() -> Result + Send + Sync + 'static) -> Work {
    Work::Host(Arc::new(move |earlier| earlier.and_then(|()| work())))
}

/// Does `work` after the stream's, or has each launch of a graph do so.
fn on_host(stream: &Arc<Stream>, work: impl Fn() -> Result + Send + Sync + 'static) -> Result {
    match stream.capture() {
        Some(_) => stream.submit(host_work(work)),
        None => stream.synchronize().and_then(|()| work()),
    }
}

fn upload(stream: &Arc<Stream>, to: &Mapped, from: Plain, size: Size) -> Result {
    let is_captured = stream.capture().is_some();
    if !is_captured {
        // An earlier host function may be what writes the source.
        stream.wait_for_host_functions()?;
    }
    for (index, (corner, size)) in size.pieces().enumerate() {
        let (staging, from) = (Mapped::staging(stream, size)?, from.at(corner)?);
        let copy = to.at(corner)?.copy_from(&staging, size);
        if is_captured {
            stream.submit(host_work(move || staging.write(from, size)))?;
        } else {
            staging.write(from, size)?;
            if index % PIECES_IN_FLIGHT == PIECES_IN_FLIGHT - 1 {
                stream.synchronize()?;
            }
        }
        stream.submit(copy)?;
    }
    Ok(())
}

fn download(stream: &Arc<Stream>, to: Plain, from: &Mapped, size: Size) -> Result {
    for pieces in size.pieces().collect::<Vec<_>>().chunks(PIECES_IN_FLIGHT) {
        let mut staged = Vec::new();
        for &(corner, size) in pieces {
            let staging = Mapped::staging(stream, size)?;
            stream.submit(staging.copy_from(&from.at(corner)?, size))?;
            staged.push((staging, to.at(corner)?, size));
        }
        on_host(stream, move || staged.iter().try_for_each(|(it, to, size)| it.read(*to, *size)))?;
    }
    Ok(())
}

/// For GPUs that cannot reach each other's memory.
fn through_host(to: &Mapped, from: &Mapped, size: Size) -> Result {
    let (mut target, mut bytes) = (to.buffer.slice(..)?, vec![0; size.width.min(PIECE_BYTES)]);
    for row in 0..size.height {
        for column in (0..size.width).step_by(PIECE_BYTES) {
            let bytes = &mut bytes[..PIECE_BYTES.min(size.width - column)];
            from.buffer.read(row * from.pitch + column, bytes)?;
            target.write(row * to.pitch + column, bytes)?;
        }
    }
    Ok(())
}

/// A fill of memory that the stream's GPU cannot reach, by the GPU that owns it.
pub(crate) fn fill_from_afar(owner: kfd::Device, fill: Command) -> Work {
    host_work(move || {
        let mut queue = owner.compute_queue()?;
        Ok(fill.submit(&mut queue).and_then(|()| queue.finish())?)
    })
}
