//! Reading small files through an [`Os`].

use alloc::vec::Vec;

use crate::{Errno, OpenMode, Os};

/// Reads a whole file, or fails with `EFBIG` once it passes `limit` bytes.
pub(crate) fn read(os: &dyn Os, path: &str, limit: usize) -> Result<Vec<u8>, Errno> {
    let fd = loop {
        match os.open(path, OpenMode::Read) {
            Err(Errno::EINTR) => {}
            opened => break opened?,
        }
    };
    let mut bytes = Vec::new();
    let mut chunk = [0; 4096];
    let result = loop {
        match os.read(fd, &mut chunk) {
            Ok(0) => break Ok(bytes),
            Ok(count) if bytes.len() + count > limit => break Err(Errno::EFBIG),
            Ok(count) => bytes.extend_from_slice(&chunk[..count]),
            Err(Errno::EINTR) => {}
            Err(errno) => break Err(errno),
        }
    };
    // SAFETY: `fd` was opened above and is not used again.
    unsafe { os.close(fd) };
    result
}
