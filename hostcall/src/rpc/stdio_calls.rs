//! The calls behind `<stdio.h>`. The protocol carries no errno, only each function's result.

use alloc::vec::Vec;
use core::{cell::RefCell, future::poll_fn, task::Poll};

use super::{Packet, Port, opcode};
use crate::fs::{Access, Errno, OpenOptions, SeekFrom};
use crate::host::{STDERR, STDIN, STDOUT};
use crate::printf::{Format, Packing};
use crate::stream::{Progress, Stream};
use crate::{Error, Host, strings::until_nul};

/// C's `EOF`, and the -1 of a failed call.
const FAILED: u64 = u64::MAX;
const FIRST_FILE: usize = 3;
/// Keeps the widest `printf` well within its `int` result.
const MAX_PRINTF_BYTES: usize = 64 << 20;

/// The descriptor that a handle from `fopen` stands for. Anything else maps to one never open.
fn file_descriptor(handle: u64) -> usize {
    match usize::try_from(handle / 4) {
        Ok(fd @ FIRST_FILE..) if handle.is_multiple_of(4) => fd,
        _ => usize::MAX,
    }
}

/// The same for the calls in which the device marks a standard stream, by or-ing 1, 2 or 3 into
/// its address. LLVM 22 does not align those addresses, so a 3 may be any of the three. It is
/// taken for stdin, the only one that programs read or seek in.
fn stream_descriptor(stream: u64) -> usize {
    match stream % 4 {
        0 => file_descriptor(stream),
        2 => STDOUT,
        _ => STDIN,
    }
}

fn zero_or_failed<T>(result: Result<T, Errno>) -> u64 {
    result.map_or(FAILED, |_| 0)
}

/// Where each lane's output goes.
async fn destinations(port: &mut Port<'_>) -> Vec<usize> {
    use opcode::*;
    match port.opcode() {
        WRITE_STREAM | PRINTF_STREAM | PACKED_PRINTF_STREAM => {
            port.receive().await.iter().map(|packet| file_descriptor(packet[0])).collect()
        }
        WRITE_STDERR | PRINTF_STDERR | PACKED_PRINTF_STDERR => alloc::vec![STDERR; port.lanes()],
        _ => alloc::vec![STDOUT; port.lanes()],
    }
}

pub(super) async fn write(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let descriptors = destinations(port).await;
    let mut texts = port.receive_blobs().await?;
    if port.opcode() == opcode::PUTS {
        texts.iter_mut().for_each(|text| text.push(b'\n'));
    }
    let write = |(fd, text): (usize, Vec<u8>)| host.borrow_mut().write(fd, &text).unwrap_or(0);
    port.send(descriptors.into_iter().zip(texts).map(|lane| [write(lane) as u64])).await;
    Ok(())
}

pub(super) async fn printf(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let packed = port.opcode() >= opcode::PACKED_PRINTF_STDOUT;
    let packing = if packed { Packing::Packed } else { Packing::Aligned };
    let descriptors = destinations(port).await;
    let texts = port.receive_blobs().await?;
    let formats: Vec<_> = texts.iter().map(|text| Format::parse(text, packing)).collect();
    port.send(formats.iter().map(|format| [format.argument_bytes() as u64])).await;
    let arguments = port.receive_blobs().await?;

    // Each round fetches one string from every lane that has one left.
    let addresses: Vec<_> =
        formats.iter().zip(&arguments).map(|(format, it)| format.string_addresses(it)).collect();
    let mut strings = alloc::vec![Vec::new(); port.lanes()];
    for round in 0..addresses.iter().map(Vec::len).max().unwrap_or(0) {
        port.hold(port.lanes() * size_of::<Vec<u8>>())?;
        port.send(addresses.iter().map(|lane| [0, lane.get(round).copied().unwrap_or(0)])).await;
        for (lane, string) in strings.iter_mut().zip(port.receive_blobs().await?) {
            lane.push(string);
        }
    }

    let limit = MAX_PRINTF_BYTES.min(port.data_limit());
    let print = |lane: usize| {
        let text = formats[lane].render(&arguments[lane], &strings[lane], limit)?;
        host.borrow_mut().write(descriptors[lane], &text).ok().filter(|&all| all == text.len())
    };
    port.send((0..formats.len()).map(|lane| [print(lane).map_or(FAILED, |it| it as u64), 0])).await;
    Ok(())
}

/// Reads up to `wanted` bytes, letting other calls go on while a pipe or terminal has none.
async fn read_stream(
    port: &mut Port<'_>,
    host: &RefCell<Host>,
    stream: u64,
    wanted: usize,
    delimiter: Option<u8>,
) -> Result<Vec<u8>, Error> {
    let mut data = Vec::new();
    poll_fn(|_| {
        let mut host = host.borrow_mut();
        while let Ok(stream) = host.stream(stream_descriptor(stream)) {
            let before = data.len();
            let progress = stream.read_some(&mut data, wanted, delimiter);
            port.hold(data.len() - before)?;
            match progress {
                Progress::Partial => {}
                Progress::WouldBlock => return Poll::Pending,
                Progress::Finished => break,
            }
        }
        Poll::Ready(Ok(()))
    })
    .await?;
    Ok(data)
}

pub(super) async fn read(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let mut blobs = Vec::new();
    for [size, stream, ..] in port.receive().await {
        let wanted = usize::try_from(size).unwrap_or(usize::MAX);
        blobs.push(read_stream(port, host, stream, wanted, None).await?);
    }
    port.send_blobs(&blobs).await;
    port.send(blobs.iter().map(|blob| [blob.len() as u64])).await;
    Ok(())
}

pub(super) async fn fgets(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let mut lines = Vec::new();
    for [size, stream, ..] in port.receive().await {
        let size = usize::try_from(size as i32).unwrap_or(0);
        let mut line = read_stream(port, host, stream, size.saturating_sub(1), Some(b'\n')).await?;
        // An empty blob stands for a null result.
        if !line.is_empty() || size == 1 {
            line.push(0);
        }
        lines.push(line);
    }
    port.send_blobs(&lines).await;
    Ok(())
}

pub(super) async fn fopen(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let open = |path: &[u8], mode: Packet| {
        let options = OpenOptions::from_mode(until_nul(mode.map(u64::to_le_bytes).as_flattened()))?;
        let mut host = host.borrow_mut();
        let fd = host.open(until_nul(path), options, FIRST_FILE)?;
        if options.append && options.access == Access::Write {
            // Only `ftell` can see this, and a pipe has no end to go to.
            _ = host.stream(fd)?.seek(SeekFrom::End(0));
        }
        Ok::<_, Errno>(4 * fd as u64)
    };
    let paths = port.receive_blobs().await?;
    let modes = port.receive().await;
    port.send(paths.iter().zip(modes).map(|(path, mode)| [open(path, mode).unwrap_or(0)])).await;
    Ok(())
}

/// The calls that take one packet and give one word.
pub(super) async fn control(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let opcode = port.opcode();
    if opcode == opcode::FSEEK && port.repeats_false_seek() {
        return Err(Error::AmbiguousSeek);
    }
    port.answer(|packet| control_lane(opcode, packet, &mut host.borrow_mut()).unwrap_or(FAILED))
        .await;
    Ok(())
}

fn control_lane(opcode: u32, packet: Packet, host: &mut Host) -> Result<u64, Errno> {
    let [first, second, ..] = packet;
    match opcode {
        opcode::FCLOSE => return host.close(file_descriptor(first)).map(|()| 0),
        // No write is ever held back, so `fflush(NULL)` and `fflush(stderr)` have nothing to do.
        opcode::FFLUSH if first == 0 || first % 4 == 3 => return Ok(0),
        opcode::FERROR | opcode::CLEARERR if first % 4 == 3 => {
            let mut failed = false;
            for fd in [STDIN, STDOUT, STDERR] {
                failed |=
                    host.stream(fd).and_then(|it| control_stream(opcode, packet, it)) == Ok(1);
            }
            return Ok(failed.into());
        }
        opcode::UNGETC => {
            let stream = host.stream(stream_descriptor(second))?;
            let pushed = first as i32 != -1 && stream.push_back(first as u8);
            return Ok(if pushed { first & 0xff } else { FAILED });
        }
        _ => {}
    }
    control_stream(opcode, packet, host.stream(stream_descriptor(first))?)
}

fn control_stream(opcode: u32, packet: Packet, stream: &mut Stream) -> Result<u64, Errno> {
    let [_, offset, whence, ..] = packet;
    match opcode {
        opcode::FEOF => return Ok(stream.at_end.into()),
        opcode::FERROR => return Ok(stream.failed.into()),
        opcode::FTELL => return stream.position(),
        // LLVM 22's `ftell`, which left the port's mark or the end of a line in `whence`.
        opcode::FSEEK if i16::try_from(whence as i64).is_err() => return stream.position(),
        opcode::FSEEK => _ = stream.seek(SeekFrom::from_whence(offset as i64, whence as i32)?)?,
        opcode::CLEARERR => (stream.at_end, stream.failed) = (false, false),
        _ => stream.give_back_unread(),
    }
    Ok(0)
}

pub(super) async fn remove(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let paths = port.receive_blobs().await?;
    let remove = |path: &[u8]| host.borrow_mut().files.remove(until_nul(path));
    port.send(paths.iter().map(|path| [zero_or_failed(remove(path))])).await;
    Ok(())
}

pub(super) async fn rename(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    let (from, to) = (port.receive_blobs().await?, port.receive_blobs().await?);
    let rename = |from, to| host.borrow_mut().files.rename(until_nul(from), until_nul(to));
    port.send(from.iter().zip(&to).map(|(from, to)| [zero_or_failed(rename(from, to))])).await;
    Ok(())
}
