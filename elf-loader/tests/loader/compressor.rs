//! Writes compressed bundles. The fuzz targets use it too.

#![allow(unreachable_pub, reason = "the fuzz targets' library exports this")]

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::files::words;

pub fn compressed(version: u16, method: u16, contents: &[u8], stated_size: usize) -> Vec<u8> {
    let stream = match method {
        0 => miniz_oxide::deflate::compress_to_vec_zlib(contents, 1),
        _ => compress_to_vec(contents, CompressionLevel::Fastest),
    };
    let narrow = |size: usize| (size as u32).to_le_bytes();
    let sizes = match version {
        1 => narrow(stated_size).to_vec(),
        2 => [24 + stream.len(), stated_size].map(narrow).concat(),
        _ => words(&[32 + stream.len(), stated_size]),
    };
    [&b"CCOB"[..], &version.to_le_bytes(), &method.to_le_bytes(), &sizes, &[0; 8], &stream].concat()
}
