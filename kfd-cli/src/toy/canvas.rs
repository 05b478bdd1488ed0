//! A picture in GPU memory.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use kfd::{Buffer, Device, Memory};

use crate::number;

/// DRI3 gives a row's bytes in 16 bits, so 16,384 would be too wide.
pub(super) const LONGEST_SIDE: u16 = 8192;
/// Rows start on multiples of 256 bytes, as a display engine needs.
const PITCH_UNIT: usize = 64;
/// Spare rows forgive a shader that lets its last workgroups run over the edge.
const ROW_UNIT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) width: u16,
    pub(super) height: u16,
}

impl FromStr for Size {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase().replace('×', "x");
        // An x may also be part of 0x, so try each.
        let sides = |(at, _)| Some([&text[..at], &text[at + 1..]].map(number::parse::<u128>));
        for sides in text.match_indices('x').filter_map(sides) {
            if let [Ok(width), Ok(height)] = sides {
                let fits = |side| (1..=LONGEST_SIDE.into()).contains(&side);
                ensure!(fits(width) && fits(height), "each side must be from 1 to {LONGEST_SIDE}");
                return Ok(Self { width: width as u16, height: height as u16 });
            }
        }
        bail!("write a width and a height, such as 1280x720")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

impl Size {
    /// Pixels from one row to the next.
    pub(super) fn pitch(self) -> usize {
        usize::from(self.width).next_multiple_of(PITCH_UNIT)
    }
}

pub(super) struct Canvas {
    pub(super) size: Size,
    /// 0xXXRRGGBB. It starts black, and keeps what the last frame left.
    pub(super) pixels: Buffer<u32>,
}

impl Canvas {
    pub(super) fn new(gpu: &Device, size: Size) -> Result<Self> {
        let len = size.pitch() * usize::from(size.height).next_multiple_of(ROW_UNIT);
        let pixels = gpu.zeroed_in(len, Memory::vram().dedicated());
        Ok(Self {
            size,
            pixels: pixels.with_context(|| format!("cannot make a picture of {size}"))?,
        })
    }

    /// The picture, with no gaps between its rows.
    pub(super) fn download(&self) -> Result<Vec<u32>> {
        let (width, height) = (usize::from(self.size.width), usize::from(self.size.height));
        let (mut pixels, pitch) = (self.pixels.to_vec()?, self.size.pitch());
        for row in 1..height {
            pixels.copy_within(row * pitch..row * pitch + width, row * width);
        }
        pixels.truncate(width * height);
        Ok(pixels)
    }
}
