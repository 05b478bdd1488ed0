//! Getting frames from the GPU onto a window.
//!
//! Each canvas has a pixmap, which is either a copy of it or, through DRI3, the same memory. From
//! there on the two ways are one: the Present extension shows the pixmap, and says when it is free.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kfd::Device;
use x11rb::NONE;
use x11rb::connection::{Connection, RequestConnection};
use x11rb::image::{BitsPerPixel, ColorComponent, Image, ImageOrder, PixelLayout, ScanlinePad};
use x11rb::protocol::Event;
use x11rb::protocol::dri3::{self, ConnectionExt as _};
use x11rb::protocol::present::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{ConnectionExt as _, CreateGCAux, Gcontext, Pixmap};
use zerocopy::IntoBytes;

use super::canvas::{Canvas, Size};
use super::window::Window;

/// One on the screen, one that waits for it, and one being drawn.
const SLOTS: usize = 3;
/// Sets the pace on a server that has no Present.
const FRAME_PERIOD: Duration = Duration::from_millis(16);

struct Slot {
    canvas: Canvas,
    pixmap: Pixmap,
    /// The server may still read it.
    is_busy: bool,
}

pub(super) struct SwapChain {
    gpu: Device,
    zero_copy: bool,
    has_present: bool,
    context: Gcontext,
    slots: Vec<Slot>,
    /// The slot that was acquired last.
    current: usize,
    /// Frames handed to the server and not yet shown.
    pending: u32,
}

/// That of a canvas.
fn xrgb() -> Result<PixelLayout> {
    let channel = |shift| ColorComponent::new(8, shift);
    Ok(PixelLayout::new(channel(16)?, channel(8)?, channel(0)?))
}

impl SwapChain {
    pub(super) fn new(window: &Window, gpu: &Device, zero_copy: bool) -> Result<Self> {
        let connection = &window.connection;
        let has = |extension| connection.extension_information(extension).map(|it| it.is_some());
        let has_present = has(present::X11_EXTENSION_NAME)?;
        if has_present {
            connection.present_query_version(1, 0)?.reply()?;
            let events = present::EventMask::COMPLETE_NOTIFY | present::EventMask::IDLE_NOTIFY;
            connection.present_select_input(connection.generate_id()?, window.id, events)?;
        }
        if zero_copy {
            ensure!(
                has_present && has(dri3::X11_EXTENSION_NAME)? && window.layout == xrgb()?,
                "the X server lacks DRI3, Present or 24-bit colour; leave out --zero-copy"
            );
            connection.dri3_query_version(1, 0)?.reply()?;
        }
        let context = connection.generate_id()?;
        connection.create_gc(context, window.id, &CreateGCAux::new().graphics_exposures(0))?;
        Ok(Self {
            gpu: gpu.clone(),
            zero_copy,
            has_present,
            context,
            slots: Vec::new(),
            current: 0,
            pending: 0,
        })
    }

    fn new_slot(&self, window: &Window) -> Result<Slot> {
        let Window { connection, id, depth, size, .. } = window;
        let (canvas, pixmap) = (Canvas::new(&self.gpu, *size)?, connection.generate_id()?);
        let Size { width, height } = *size;
        if self.zero_copy {
            let (bytes, stride) =
                (u32::try_from(4 * canvas.pixels.len())?, u16::try_from(4 * size.pitch())?);
            let dmabuf =
                canvas.pixels.export().context("cannot export the picture as a dma-buf")?;
            connection
                .dri3_pixmap_from_buffer(pixmap, *id, bytes, width, height, stride, *depth, 32, dmabuf)?
                .check()
                .map_err(|error| {
                    anyhow!("the X server cannot import this GPU's memory ({error}); leave out --zero-copy")
                })?;
        } else {
            connection.create_pixmap(*depth, pixmap, *id, width, height)?;
        }
        Ok(Slot { canvas, pixmap, is_busy: false })
    }

    /// Waits for a canvas of the window's size that the server does not read. `None` once the
    /// window is closed.
    pub(super) fn acquire(&mut self, window: &mut Window) -> Result<Option<&mut Canvas>> {
        while !window.is_closed {
            for slot in self.slots.extract_if(.., |slot| slot.canvas.size != window.size) {
                // The server keeps it, and a dma-buf its memory, for as long as it is in use.
                window.connection.free_pixmap(slot.pixmap)?;
            }
            let free = self.slots.iter().position(|slot| !slot.is_busy);
            let is_ready = self.pending < 2 && (free.is_some() || self.slots.len() < SLOTS);
            match window.next_event(!is_ready)? {
                Some(Event::PresentCompleteNotify(_)) => {
                    self.pending = self.pending.saturating_sub(1)
                }
                Some(Event::PresentIdleNotify(event)) => {
                    let freed = self.slots.iter_mut().filter(|slot| slot.pixmap == event.pixmap);
                    freed.for_each(|slot| slot.is_busy = false);
                }
                Some(_) => {}
                None => {
                    self.current = free.unwrap_or(self.slots.len());
                    if free.is_none() {
                        self.slots.push(self.new_slot(window)?);
                    }
                    return Ok(Some(&mut self.slots[self.current].canvas));
                }
            }
        }
        Ok(None)
    }

    /// Shows the canvas that was acquired, whose drawing has finished.
    pub(super) fn present(&mut self, window: &Window) -> Result<()> {
        let (connection, slot) = (&window.connection, &mut self.slots[self.current]);
        let Size { width, height } = slot.canvas.size;
        if !self.zero_copy {
            let pixels = slot.canvas.download()?;
            let (pad, bits, bytes) =
                (ScanlinePad::Pad32, BitsPerPixel::B32, Cow::from(pixels.as_bytes()));
            let image = Image::new(width, height, pad, 24, bits, ImageOrder::LsbFirst, bytes)?;
            let native = image.reencode(xrgb()?, window.layout, connection.setup())?;
            native.put(connection, slot.pixmap, self.context, 0, 0)?;
        }
        if self.has_present {
            // With a divisor of 1, it is shown at the next refresh.
            let (id, pixmap) = (window.id, slot.pixmap);
            connection.present_pixmap(
                id,
                pixmap,
                0,
                NONE,
                NONE,
                0,
                0,
                NONE,
                NONE,
                NONE,
                0,
                0,
                1,
                0,
                &[],
            )?;
            slot.is_busy = true;
            self.pending += 1;
        } else {
            connection.copy_area(
                slot.pixmap,
                window.id,
                self.context,
                0,
                0,
                0,
                0,
                width,
                height,
            )?;
            std::thread::sleep(FRAME_PERIOD);
        }
        connection.flush().context("lost the X server")
    }
}
