//! Decompression. Memory follows what a stream really yields, never what its header claims.

use alloc::boxed::Box;
use alloc::vec::Vec;

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use ruzstd::io::Read;

use super::compressed::Method;
use crate::Error;

const CORRUPT: Error = Error::Malformed("a compressed bundle does not decompress, or is cut off");
const WRONG_SIZE: Error = Error::Malformed("a compressed bundle is not the size that it states");

/// The unpacked bytes, and how many bytes of the stream they came from.
pub(super) fn unpack(method: Method, stream: &[u8], size: u64) -> Result<(Vec<u8>, usize), Error> {
    let size = usize::try_from(size).map_err(|_| Error::OutOfMemory { size })?;
    let mut output = Vec::new();
    let rest = match method {
        Method::Zlib => inflate(stream, &mut output, size)?,
        Method::Zstd => unzstd(stream, &mut output, size)?,
    };
    if output.len() != size {
        return Err(WRONG_SIZE);
    }
    Ok((output, stream.len() - rest.len()))
}

fn grow(output: &mut Vec<u8>, size: usize) -> Result<(), Error> {
    output
        .try_reserve(size - output.len())
        .map_err(|_| Error::OutOfMemory { size: size as u64 })?;
    output.resize(size, 0);
    Ok(())
}

/// Gives what follows the stream.
fn inflate<'a>(mut stream: &'a [u8], output: &mut Vec<u8>, size: usize) -> Result<&'a [u8], Error> {
    const STEP: usize = 1 << 20;
    const FLAGS: u32 = inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER
        | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let mut state = Box::<DecompressorOxide>::default();
    let mut written = 0_usize;
    while written <= size {
        // One byte more than stated shows a stream that is too long.
        grow(output, written.saturating_add(STEP).min(size.saturating_add(1)))?;
        let (status, read, newly_written) = decompress(&mut state, stream, output, written, FLAGS);
        stream = stream.get(read..).ok_or(CORRUPT)?;
        written += newly_written;
        match status {
            TINFLStatus::HasMoreOutput if newly_written > 0 => {}
            TINFLStatus::Done => {
                output.truncate(written);
                return Ok(stream);
            }
            _ => return Err(CORRUPT),
        }
    }
    Err(WRONG_SIZE)
}

/// Gives what follows the first frame that is not a skippable one.
fn unzstd<'a>(mut stream: &'a [u8], output: &mut Vec<u8>, size: usize) -> Result<&'a [u8], Error> {
    /// What zstd's own tool may ask for when it does not know the size beforehand.
    const USUAL_WINDOW: u64 = 8 << 20;
    let mut decoder = FrameDecoder::new();
    // Clang's window is the whole bundle. The decoder holds that much before it yields anything.
    decoder.set_max_window_size((size as u64).next_power_of_two().max(USUAL_WINDOW));
    while let Err(error) = decoder.init(&mut stream) {
        let FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
            length, ..
        }) = error
        else {
            return Err(CORRUPT);
        };
        stream = stream.get(length as usize..).ok_or(CORRUPT)?;
    }
    if ![0, size as u64].contains(&decoder.content_size()) {
        return Err(WRONG_SIZE);
    }
    while !decoder.is_finished() {
        decoder
            .decode_blocks(&mut stream, BlockDecodingStrategy::UptoBlocks(1))
            .map_err(|_| CORRUPT)?;
        let (written, ready) = (output.len(), decoder.can_collect());
        if ready > size - written {
            return Err(WRONG_SIZE);
        }
        grow(output, written + ready)?;
        decoder.read_exact(&mut output[written..]).map_err(|_| CORRUPT)?;
    }
    match decoder.get_checksum_from_data() {
        Some(stated) if Some(stated) != decoder.get_calculated_checksum() => Err(CORRUPT),
        _ => Ok(stream),
    }
}
