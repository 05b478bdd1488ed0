//! Pictures as PNG files.

use std::fs::File;
use std::io::{self, BufWriter, Write};

/// `pixels` are 0xXXRRGGBB, with no gaps between their rows.
pub fn write_png(file: &File, width: u16, height: u16, pixels: &[u32]) -> io::Result<()> {
    let mut rgb = Vec::with_capacity(3 * pixels.len());
    pixels.iter().for_each(|pixel| rgb.extend_from_slice(&pixel.to_be_bytes()[1..]));
    let mut out = BufWriter::new(file);
    let mut encoder = png::Encoder::new(&mut out, width.into(), height.into());
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&rgb)?;
    writer.finish()?;
    out.flush()
}
