//! `kfd toy --out`.

use std::collections::BTreeSet;
use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::Output;

use tempfile::TempDir;

use crate::command::{kfd, text};

/// A variant of kernels/toy/card.c.
pub(crate) fn card(variant: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/generated/toy-card-{variant}.hsaco"))
}

/// What the card draws, as 0xRRGGBB.
pub(crate) fn card_pixels(width: u32, height: u32, blue: u32) -> Vec<u32> {
    (0..height)
        .flat_map(|y| (0..width).map(move |x| (x % 256) << 16 | (y % 256) << 8 | blue))
        .collect()
}

pub(crate) fn read_png(path: &Path) -> Vec<u32> {
    let mut reader = png::Decoder::new(Cursor::new(fs::read(path).unwrap())).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    assert_eq!(reader.next_frame(&mut bytes).unwrap().color_type, png::ColorType::Rgb);
    bytes.chunks(3).map(|rgb| u32::from_be_bytes([0, rgb[0], rgb[1], rgb[2]])).collect()
}

pub(crate) fn toy(folder: &TempDir, shader: impl AsRef<Path>, flags: &str) -> Output {
    kfd(&format!("--device sim toy {flags}"))
        .arg(shader.as_ref())
        .current_dir(folder)
        .output()
        .unwrap()
}

fn files(folder: &TempDir) -> Vec<String> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    BTreeSet::from_iter(names).into_iter().collect()
}

#[test]
fn a_picture_of_odd_size_has_every_pixel_in_its_place() {
    let folder = TempDir::new().unwrap();
    for size in ["--size 67x19", "--size 0x43X0x13", "--size 67×19"] {
        assert!(
            toy(&folder, card("plain"), &format!("{size} --time 5 --out a.png")).status.success()
        );
        assert_eq!(read_png(&folder.path().join("a.png")), card_pixels(67, 19, 5));
    }
    assert!(toy(&folder, card("loose"), "--size 67x19 --time 5 --out a.png").status.success());
    let inverted: Vec<_> = card_pixels(67, 19, 5).iter().map(|pixel| pixel ^ 0xff_ffff).collect();
    assert_eq!(read_png(&folder.path().join("a.png")), inverted);
}

#[test]
fn frames_are_numbered_and_each_has_its_time() {
    let folder = TempDir::new().unwrap();
    toy(&folder, card("plain"), "--size 8x4 --frames 3 --time 1 --fps 2 --speed 4 --out f.png");
    assert_eq!(files(&folder), ["f-0000.png", "f-0001.png", "f-0002.png"]);
    for (frame, name) in (0..).zip(files(&folder)) {
        assert_eq!(
            read_png(&folder.path().join(name)),
            card_pixels(8, 4, 16 * frame + 1 + 2 * frame)
        );
    }
}

#[test]
fn built_in_shaders_move_and_look_the_same_on_every_generation() {
    let folder = TempDir::new().unwrap();
    for shader in ["aurora", "rings"] {
        let draw = |target: &str, time: u32| {
            let line = format!(
                "--device sim:{target} toy {shader} --size 64x36 --time {time} --out a.png"
            );
            let output = kfd(&line).current_dir(&folder).output().unwrap();
            assert!(
                output.status.success() && !text(&output.stderr).contains("warning"),
                "{output:?}"
            );
            read_png(&folder.path().join("a.png"))
        };
        let differing = |a: &[u32], b: &[u32]| {
            let far = |(a, b): &(&u32, &u32)| {
                (0..3).any(|at| a.to_le_bytes()[at].abs_diff(b.to_le_bytes()[at]) > 4)
            };
            a.iter().zip(b).filter(far).count()
        };
        let picture = draw("gfx1100", 0);
        assert!(BTreeSet::from_iter(&picture).len() > 200, "{shader} is flat");
        assert!(differing(&picture, &draw("gfx1100", 9)) > 100, "{shader} stands still");
        // Compilers fuse and order floating-point operations differently for each.
        for target in ["gfx900", "gfx942", "gfx1030", "gfx1201"] {
            assert!(differing(&picture, &draw(target, 0)) < 10, "{shader} on {target}");
        }
    }
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_old_picture() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.png"), "old").unwrap();
    let saxpy = Path::new(env!("CARGO_MANIFEST_DIR")).join("tools/generated/saxpy.hsaco");
    for (shader, flags, status, why) in [
        (card("trap"), "--out a.png", 1, "frame 0 failed: GPU 0 aborted"),
        (card("misfit"), "--out a.png", 1, "parameters of [8] bytes"),
        (saxpy, "--out a.png", 1, "fragment"),
        ("a.png".into(), "--out a.png", 1, "cannot load a.png"),
        ("aur\x1bora".into(), "--out a.png", 1, "the built-in shaders are aurora and rings"),
        ("rings".into(), "--out missing/a.png", 1, "cannot write missing/a.png"),
        ("rings".into(), "--out . --frames 2", 1, "is a folder"),
        ("rings".into(), "", 1, "add --out FILE.png"),
        ("rings".into(), "--zero-copy", 1, "leave out --zero-copy"),
        ("rings".into(), "--out a.png --size 0x0x5", 2, "from 1 to 8192"),
        ("rings".into(), "--out a.png --size 8193x1", 2, "from 1 to 8192"),
        ("rings".into(), "--out a.png --size 640", 2, "such as 1280x720"),
        ("rings".into(), "--out a.png --time nan", 2, "write a number"),
    ] {
        let output = toy(&folder, &shader, flags);
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{flags}: {message}");
        assert!(message.contains(why) && !message.contains('\x1b'), "{why}: {message}");
        assert_eq!(files(&folder), ["a.png"]);
        assert_eq!(fs::read(folder.path().join("a.png")).unwrap(), b"old");
    }
}
