//! Writes compressed bundles and kpack archives. The fuzz targets use it too.

#![allow(unreachable_pub, reason = "the fuzz targets' library exports this")]

use rmpv::Value;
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

fn map<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub fn message_pack<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &map(pairs)).unwrap();
    bytes
}

/// Its name, and its objects by target.
pub type Bundle<'a> = (&'a str, &'a [(&'a str, &'a [u8])]);

pub fn kpack(bundles: &[Bundle<'_>], is_compressed: bool) -> Vec<u8> {
    const START: usize = 64;
    let count = bundles.iter().map(|(_, objects)| objects.len() as u32).sum::<u32>();
    let (mut data, mut blobs) = (count.to_le_bytes().to_vec(), Vec::new());
    let mut add = |object: &[u8]| {
        let entry = map([("ordinal", blobs.len().into()), ("original_size", object.len().into())]);
        blobs.push(map([("offset", (START + data.len()).into()), ("size", object.len().into())]));
        if is_compressed {
            let frame = compress_to_vec(object, CompressionLevel::Fastest);
            data.extend([&(frame.len() as u32).to_le_bytes()[..], &frame].concat());
        } else {
            data.extend(object);
        }
        entry
    };
    let mut bundle = |objects: &[(&str, &[u8])]| map(objects.iter().map(|it| (it.0, add(it.1))));
    let mut contents = vec![("toc", map(bundles.iter().map(|it| (it.0, bundle(it.1)))))];
    contents.extend(match is_compressed {
        true => vec![
            ("compression_scheme", "zstd-per-kernel".into()),
            ("zstd_offset", START.into()),
            ("zstd_size", data.len().into()),
        ],
        false => vec![("compression_scheme", "none".into()), ("blobs", blobs.into())],
    });
    let header = [&b"KPAK\x01\0\0\0"[..], &words(&[START + data.len()]), &[0; START - 16]].concat();
    [header, data, message_pack(contents)].concat()
}
