//! The window of `kfd toy`, on an X server that each test starts for itself.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    ClientMessageEvent, ConfigureWindowAux, ConnectionExt, EventMask, ImageFormat, KEY_PRESS_EVENT,
    KeyPressEvent, Window,
};
use x11rb::rust_connection::RustConnection;

use crate::command::kfd;
use crate::toy::{card, card_pixels, read_png, toy};

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// `kfd toy` in a window. Its standard error goes to the file `log`.
struct Session {
    toy: KillOnDrop,
    x: RustConnection,
    window: Window,
    folder: TempDir,
    server: KillOnDrop,
}

impl Session {
    fn start(folder: TempDir, screen: &str, flags: &str) -> Self {
        // The server picks a free display, and ends with its last client.
        let server = Command::new("Xvfb")
            .args(["-displayfd", "1", "-nolisten", "tcp", "-terminate", "-screen", "0", screen])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut server = KillOnDrop(server.expect("Xvfb is installed"));
        let number =
            BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let display = format!(":{number}");
        let (x, _) = RustConnection::connect(Some(&display)).unwrap();

        let log = fs::File::create(folder.path().join("log")).unwrap();
        let mut command = kfd(&format!("--device sim toy --speed 0 {flags}"));
        let toy = KillOnDrop(
            command.env("DISPLAY", display).current_dir(&folder).stderr(log).spawn().unwrap(),
        );
        let root = x.setup().roots[0].root;
        let window =
            eventually("a window", || x.query_tree(root).unwrap().reply().unwrap().children.pop());
        Self { toy, x, window, folder, server }
    }

    /// The bytes of the window, once it can be read.
    fn image(&self, width: u16, height: u16) -> Option<Vec<u8>> {
        let request = self.x.get_image(ImageFormat::Z_PIXMAP, self.window, 0, 0, width, height, !0);
        Some(request.unwrap().reply().ok()?.data)
    }

    fn pixels(&self, width: u16, height: u16) -> Option<Vec<u32>> {
        let bytes = self.image(width, height)?;
        Some(bytes.chunks(4).map(|bgr| u32::from_le_bytes([bgr[0], bgr[1], bgr[2], 0])).collect())
    }

    /// Waits for two different frames of the card, whose blue counts them.
    fn expect_card(&self, width: u16, height: u16, invert: u32) {
        let mut seen = None;
        eventually("the card to move", || {
            let pixels: Vec<_> =
                self.pixels(width, height)?.iter().map(|pixel| pixel ^ invert).collect();
            let blue = pixels[0] & 0xff;
            (pixels == card_pixels(width.into(), height.into(), blue)).then_some(())?;
            seen.replace(blue).filter(|&before| before != blue)
        });
    }

    fn expect_log(&self, part: &str) {
        let log = self.folder.path().join("log");
        eventually(part, || fs::read_to_string(&log).unwrap().contains(part).then_some(()));
    }

    fn replace_shader(&self, with: &Path) {
        fs::copy(with, self.folder.path().join("new")).unwrap();
        fs::rename(self.folder.path().join("new"), self.folder.path().join("shader")).unwrap();
    }

    fn send(&self, event: impl Into<[u8; 32]>) {
        self.x.send_event(false, self.window, EventMask::NO_EVENT, event).unwrap().check().unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("the command to end", || self.toy.0.try_wait().unwrap()).code()
    }
}

fn folder_with_card() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::copy(card("plain"), folder.path().join("shader")).unwrap();
    folder
}

#[test]
#[ignore = "needs Xvfb"]
fn the_window_shows_what_the_png_holds_and_q_closes_it() {
    for shader in ["aurora", "rings"] {
        let (folder, flags) = (TempDir::new().unwrap(), "--size 150x85 --time 3");
        assert!(toy(&folder, shader, &format!("{flags} --out a.png")).status.success());
        let picture = read_png(&folder.path().join("a.png"));
        let mut session = Session::start(folder, "320x240x24", &format!("{shader} {flags}"));
        eventually("the picture", || session.pixels(150, 85).filter(|pixels| *pixels == picture));

        let symbol = |&code: &u8| {
            session.x.get_keyboard_mapping(code, 1).unwrap().reply().unwrap().keysyms[0]
        };
        let detail = (8..=255).find(|code| symbol(code) == u32::from(b'q')).unwrap();
        session.send(KeyPressEvent {
            response_type: KEY_PRESS_EVENT,
            detail,
            ..Default::default()
        });
        assert_eq!(session.exit_code(), Some(0));
    }
}

#[test]
#[ignore = "needs Xvfb"]
fn a_changed_shader_is_reloaded_and_a_broken_one_is_not() {
    let mut session = Session::start(folder_with_card(), "320x240x24", "shader --size 70x20");
    session.expect_card(70, 20, 0);
    session.replace_shader(&card("loose"));
    session.expect_card(70, 20, 0xff_ffff);

    let cut = session.folder.path().join("cut");
    fs::write(&cut, &fs::read(card("plain")).unwrap()[..500]).unwrap();
    for (broken, complaint) in [
        (cut, "keeping the old shader: cannot load shader"),
        (card("misfit"), "parameters of [8] bytes"),
        (card("trap"), "going back to the old shader"),
    ] {
        session.replace_shader(&broken);
        session.expect_log(complaint);
        session.expect_card(70, 20, 0xff_ffff);
    }
    // In place, as a compiler may write it.
    fs::copy(card("plain"), session.folder.path().join("shader")).unwrap();
    session.expect_card(70, 20, 0);

    let atom =
        |name: &str| session.x.intern_atom(false, name.as_bytes()).unwrap().reply().unwrap().atom;
    let close = [atom("WM_DELETE_WINDOW"), 0, 0, 0, 0];
    session.send(ClientMessageEvent::new(32, session.window, atom("WM_PROTOCOLS"), close));
    assert_eq!(session.exit_code(), Some(0));
}

#[test]
#[ignore = "needs Xvfb"]
fn the_picture_follows_a_resize_and_a_lost_server_is_an_error() {
    let mut session = Session::start(folder_with_card(), "320x240x24", "shader --size 70x20");
    session.expect_card(70, 20, 0);
    let size = ConfigureWindowAux::new().width(131).height(47);
    session.x.configure_window(session.window, &size).unwrap().check().unwrap();
    session.expect_card(131, 47, 0);

    session.server.0.kill().unwrap();
    assert_eq!(session.exit_code(), Some(1));
    session.expect_log("error: ");
}

#[test]
#[ignore = "needs Xvfb"]
fn a_screen_of_16_bits_gets_its_own_encoding() {
    let session = Session::start(folder_with_card(), "320x240x16", "shader --size 70x20");
    let red_and_green = |pixel: &u32| (pixel >> 19 << 11 | (pixel >> 10 & 0x3f) << 5) as u16;
    let expected: Vec<_> = card_pixels(70, 20, 0).iter().map(red_and_green).collect();
    eventually("the card", || {
        let bytes = session.image(70, 20)?;
        let pixels = bytes.chunks(2).map(|it| u16::from_le_bytes([it[0], it[1]]) & !0x1f);
        pixels.eq(expected.iter().copied()).then_some(())
    });
}
