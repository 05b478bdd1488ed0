//! Frames as PNG files.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use kfd_cli_tools::picture::write_png;

use super::Args;
use super::canvas::Canvas;
use super::shader::{Painter, Shader};
use crate::output::printable;
use crate::replacement::Replacement;

/// `path` with the frame's number before its extension. All numbers have one length, so they sort.
fn numbered(path: &Path, frame: u32, frames: u32) -> PathBuf {
    let digits = (frames - 1).to_string().len().max(4);
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{frame:0digits$}."));
    name.push(path.extension().unwrap_or("png".as_ref()));
    path.with_file_name(name)
}

pub(super) fn write(
    args: &Args,
    path: &Path,
    painter: &mut Painter<'_>,
    shader: &Shader,
) -> Result<()> {
    let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    ensure!(!is_folder, "{} is a folder; name a file in it, such as frame.png", printable(path));
    let frames = args.frames.unwrap_or(1);
    // A stream takes all the frames, one after another.
    let mut stream = Some(Replacement::begin(path)?).filter(Replacement::is_stream);
    let is_numbered = frames > 1 && stream.is_none();
    let path_of = |frame| if is_numbered { numbered(path, frame, frames) } else { path.into() };
    let mut canvas = Canvas::new(&painter.gpu.device, args.size)?;
    // It hides itself unless standard error is a terminal.
    let progress =
        if frames == 1 { ProgressBar::hidden() } else { ProgressBar::new(frames.into()) };
    progress.set_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?);
    progress.tick();
    for frame in 0..frames {
        let mut file = stream.take().map_or_else(|| Replacement::begin(&path_of(frame)), Ok)?;
        painter.draw(shader, &mut canvas, args.time_after(f64::from(frame) / args.fps), frame)?;
        let pixels = canvas.download()?;
        file.write(&|file| write_png(file, args.size.width, args.size.height, &pixels))?;
        if file.is_stream() && !is_numbered {
            stream = Some(file);
        } else {
            file.commit()?;
        }
        progress.inc(1);
    }
    progress.finish_and_clear();

    let mut files = printable(&path_of(0)).to_string();
    if is_numbered {
        files += &format!(" to {}", printable(&path_of(frames - 1)));
    }
    // Not on standard output, which may be the picture's own.
    eprintln!("wrote {files}: {}, drawn on {}", args.size, painter.gpu.name());
    Ok(())
}
