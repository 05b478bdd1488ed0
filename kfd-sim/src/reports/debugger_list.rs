//! The list of loaded code objects that AMD's runtime keeps for debuggers.
//!
//! It is an `r_debug` as in `<link.h>`, whose names are the URIs of LLVM's AMDGPU user guide.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use crate::memory::user;

const MAX_OBJECTS: usize = 1 << 16;
const MAX_URI_BYTES: usize = 16 << 10;
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The load address and the file of the last object that starts at or before `pc`.
pub(super) fn file_at(list: u64, pc: u64) -> Option<(u64, Vec<u8>)> {
    let [_, first]: [u64; 2] = user::get(Some(list).filter(|&it| it != 0)?).ok()?;
    let entry = |address: u64| (address != 0).then(|| user::get::<[u64; 4]>(address).ok())?;
    let entries = std::iter::successors(entry(first), |&[.., next]| entry(next)).take(MAX_OBJECTS);
    let [base, name, ..] = entries.filter(|it| it[0] <= pc).max_by_key(|it| it[0])?;
    let uri = (name..).map_while(|address| user::get::<u8>(address).ok().filter(|&it| it != 0));
    Some((base, read(&String::from_utf8(uri.take(MAX_URI_BYTES).collect()).ok()?)?))
}

fn read(uri: &str) -> Option<Vec<u8>> {
    let (source, range) = uri.split_once('#').unwrap_or((uri, ""));
    let field = |name: &str| {
        let text = range.split('&').find_map(|it| it.strip_prefix(name))?;
        text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
    };
    let (offset, size) = (field("offset="), field("size="));
    let room = |size: u64| (size <= MAX_FILE_BYTES).then(|| vec![0; size as usize]);
    let Some(path) = source.strip_prefix("file://") else {
        let mut bytes = room(size.filter(|_| source.starts_with("memory://"))?)?;
        return user::read(offset?, &mut bytes).ok().map(|()| bytes);
    };
    let path: Vec<_> = percent_encoding::percent_decode_str(path).collect();
    let file = File::open(OsStr::from_bytes(&path)).ok()?;
    let mut bytes = room(size.or_else(|| Some(file.metadata().ok()?.len()))?)?;
    file.read_exact_at(&mut bytes, offset.unwrap_or(0)).ok().map(|()| bytes)
}
