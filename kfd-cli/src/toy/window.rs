//! An X11 window, and its user's wishes.

use anyhow::{Context, Result, anyhow, bail};
use x11rb::connection::Connection;
use x11rb::image::PixelLayout;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    self, AtomEnum, ConnectionExt, CreateWindowAux, EventMask, PropMode, WindowClass,
};
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;

use super::canvas::{LONGEST_SIDE, Size};

/// The keysyms of q and Escape (X11/keysymdef.h).
const QUIT_KEYS: [u32; 2] = [b'q' as u32, 0xff1b];

x11rb::atom_manager! {
    Atoms: AtomsCookie { WM_PROTOCOLS, WM_DELETE_WINDOW, _NET_WM_NAME, UTF8_STRING, }
}

pub(super) struct Window {
    pub(super) connection: RustConnection,
    pub(super) id: xproto::Window,
    pub(super) depth: u8,
    pub(super) layout: PixelLayout,
    pub(super) size: Size,
    pub(super) is_closed: bool,
    atoms: Atoms,
}

impl Window {
    pub(super) fn open(size: Size, title: &str) -> Result<Self> {
        let (connection, screen) = RustConnection::connect(None).map_err(|error| {
            let why = crate::output::escaped(&error.to_string());
            anyhow!(
                "cannot open an X11 window: {why}\nTo write a picture instead, add --out FILE.png"
            )
        })?;
        let screen = &connection.setup().roots[screen];
        let mut visuals = screen.allowed_depths.iter().flat_map(|depth| &depth.visuals);
        let layout = (visuals.find(|visual| visual.visual_id == screen.root_visual))
            .and_then(|&visual| PixelLayout::from_visual_type(visual).ok())
            .context("the X screen has no true colour; to write a picture, add --out FILE.png")?;

        let (id, depth, atoms) =
            (connection.generate_id()?, screen.root_depth, Atoms::new(&connection)?.reply()?);
        let events = EventMask::KEY_PRESS | EventMask::STRUCTURE_NOTIFY;
        let settings =
            CreateWindowAux::new().background_pixel(screen.black_pixel).event_mask(events);
        let (Size { width, height }, class) = (size, WindowClass::INPUT_OUTPUT);
        connection.create_window(
            depth,
            id,
            screen.root,
            0,
            0,
            width,
            height,
            0,
            class,
            0,
            &settings,
        )?;
        let protocols = [atoms.WM_DELETE_WINDOW];
        connection.change_property32(
            PropMode::REPLACE,
            id,
            atoms.WM_PROTOCOLS,
            AtomEnum::ATOM,
            &protocols,
        )?;
        connection.change_property8(
            PropMode::REPLACE,
            id,
            AtomEnum::WM_CLASS,
            AtomEnum::STRING,
            b"toy\0kfd\0",
        )?;

        let window = Self { connection, id, depth, layout, size, is_closed: false, atoms };
        window.set_title(title)?;
        window.connection.map_window(id)?;
        Ok(window)
    }

    pub(super) fn set_title(&self, title: &str) -> Result<()> {
        let Self { connection, id, atoms, .. } = self;
        for name in [AtomEnum::WM_NAME.into(), atoms._NET_WM_NAME] {
            connection.change_property8(
                PropMode::REPLACE,
                *id,
                name,
                atoms.UTF8_STRING,
                title.as_bytes(),
            )?;
        }
        Ok(())
    }

    /// The next event, after noting what it means for the window. With `wait`, there always is one.
    pub(super) fn next_event(&mut self, wait: bool) -> Result<Option<Event>> {
        let connection = &self.connection;
        let next = || {
            if wait { connection.wait_for_event().map(Some) } else { connection.poll_for_event() }
        };
        let event = connection.flush().and_then(|()| next()).context("lost the X server")?;
        match &event {
            Some(Event::ConfigureNotify(event)) => {
                let [width, height] =
                    [event.width, event.height].map(|side| side.clamp(1, LONGEST_SIDE));
                self.size = Size { width, height };
            }
            Some(Event::KeyPress(event)) => {
                let symbols = connection.get_keyboard_mapping(event.detail, 1)?.reply()?.keysyms;
                self.is_closed |= symbols.first().is_some_and(|symbol| QUIT_KEYS.contains(symbol));
            }
            Some(Event::ClientMessage(event)) if event.type_ == self.atoms.WM_PROTOCOLS => {
                self.is_closed |= event.data.as_data32()[0] == self.atoms.WM_DELETE_WINDOW;
            }
            Some(Event::DestroyNotify(_)) => self.is_closed = true,
            Some(Event::Error(error)) => {
                let request = error.request_name.unwrap_or("a request");
                bail!("the X server refused {request}: {:?} error", error.error_kind);
            }
            _ => {}
        }
        Ok(event)
    }
}
