//! Opening the driver for a C program, with what that program's process expects of it.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, process};

use kfd::{Context, OutputStream, Recorder};

use crate::error::{say, unpoisoned};

/// Names a folder, in which each process leaves its timeline as it exits.
const TIMELINES: &str = "KFD_HIP_TIMELINES";

/// With the process that began it, and its file.
static RECORDING: Mutex<Option<(u32, Recorder, PathBuf)>> = Mutex::new(None);

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

pub(crate) fn open() -> kfd::Result<Context> {
    let context = Context::open()?;
    // Through the C library's streams, a kernel's text keeps its place among the host's.
    // SAFETY: the streams are the C library's own, which locks them.
    context.set_output(|stream, text| unsafe {
        let file = if stream == OutputStream::Stderr { stderr } else { stdout };
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), file);
        libc::fflush(file);
    })?;
    if let Some(folder) = env::var_os(TIMELINES).filter(|folder| !folder.is_empty()) {
        let file = Path::new(&folder).join(format!("{}.json", process::id()));
        *unpoisoned(RECORDING.lock()) = Some((process::id(), context.record_timeline()?, file));
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(write_timeline) };
    }
    Ok(context)
}

extern "C" fn write_timeline() {
    // A forked child inherits this call.
    let own = unpoisoned(RECORDING.lock()).take_if(|(owner, ..)| *owner == process::id());
    let Some((_, recorder, file)) = own else { return };
    let timeline = recorder.finish().map_err(std::io::Error::other);
    if let Err(error) = timeline.and_then(|timeline| fs::write(&file, timeline.to_string())) {
        say(format_args!("cannot write the timeline to {file:?}: {error}"));
    }
}
