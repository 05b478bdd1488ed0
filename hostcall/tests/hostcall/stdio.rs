//! Random calls on a stream give what the host's C library gives.

use std::ffi::CString;

use kfd_hostcall::Host;
use kfd_hostcall::fs::MemFs;

use crate::device::Device;

/// The same file, open in the host's C library and on the server.
struct Pair<'d> {
    c: *mut libc::FILE,
    device: &'d Device,
    handle: u64,
}

impl Pair<'_> {
    fn ask(&self, number: u32, words: &[u64]) -> i64 {
        self.device.call(number).send(words).result()
    }

    fn seek(&self, offset: i64, whence: i32) -> bool {
        // SAFETY: `self.c` is open.
        let expected = unsafe { libc::fseek(self.c, offset, whence) };
        assert_eq!(self.ask(17, &[self.handle, offset as u64, whence as u64]), expected.into());
        expected == 0
    }

    fn write(&self, bytes: &[u8]) {
        // SAFETY: `self.c` is open, and the length is the slice's.
        let expected = unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.c) };
        let written = self.device.call(4).send(&[self.handle]).send_blobs(&[bytes]).result();
        assert_eq!(written, expected as i64);
        // SAFETY: `self.c` is open.
        assert_eq!(self.ask(19, &[self.handle]), unsafe { libc::fflush(self.c) }.into());
    }

    fn read(&self, size: usize) -> Vec<u8> {
        let mut expected = vec![0u8; size];
        // SAFETY: `self.c` is open, and the buffer has `size` bytes.
        let count = unsafe { libc::fread(expected.as_mut_ptr().cast(), 1, size, self.c) };
        expected.truncate(count);
        let mut wave = self.device.call(6);
        assert_eq!(wave.send(&[size as u64, self.handle]).receive_blobs()[0], expected);
        assert_eq!(wave.result(), count as i64);
        expected
    }

    fn read_line(&self, size: usize) {
        let mut line = vec![0xffu8; size];
        // SAFETY: `self.c` is open, and the buffer has `size` bytes.
        unsafe { libc::fgets(line.as_mut_ptr().cast(), size as i32, self.c) };
        line.retain(|&byte| byte != 0xff);
        assert_eq!(self.device.call(7).send(&[size as u64, self.handle]).receive_blobs()[0], line);
    }

    fn push_back(&self, character: i32) {
        // SAFETY: `self.c` is open.
        let expected = unsafe { libc::ungetc(character, self.c) };
        assert_eq!(self.ask(20, &[character as u64, self.handle]), expected.into());
    }

    fn compare_state(&self) {
        // SAFETY: `self.c` is open.
        let expected = unsafe {
            [
                (libc::feof(self.c) != 0).into(),
                (libc::ferror(self.c) != 0).into(),
                libc::ftell(self.c),
            ]
        };
        assert_eq!([14, 15, 18].map(|number| self.ask(number, &[self.handle])), expected);
    }

    fn random_step(&self, random: &mut fastrand::Rng, updates: bool) {
        let size = if random.u8(..8) == 0 { random.usize(..6000) } else { random.usize(..90) };
        match random.u8(..7) {
            // C wants a seek between reading and writing.
            0 if updates && !self.seek(0, libc::SEEK_CUR) => unreachable!("files can seek"),
            0 => self.write(&random_text(random, size)),
            1 => drop(self.read(size)),
            2 => self.read_line(size + 1),
            3 => drop(self.seek(random.i64(-100..5000), random.i32(0..3))),
            4 if !self.read(1).is_empty() => {
                self.push_back(random.i32(-1..100));
                self.compare_state();
                self.read(1);
            }
            5 => {
                // SAFETY: `self.c` is open.
                unsafe { libc::clearerr(self.c) };
                self.ask(16, &[self.handle]);
            }
            _ => {}
        }
        self.compare_state();
    }
}

fn random_text(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.u8(..40)).collect()
}

#[test]
fn streams_behave_as_the_hosts_c_library_does() {
    const MODES: [&str; 10] = ["r", "rb+", "w", "w+", "a", "a+", "wx", "w+x", "", "q"];
    let (directory, files) = (tempfile::tempdir().unwrap(), MemFs::new(1 << 20));
    let device = Device::new(Host::new(files.clone()));
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (name, mode) = (seed.to_string(), MODES[seed as usize % MODES.len()]);
        let path = directory.path().join(&name);
        if random.u8(..4) != 0 {
            let text = random_text(&mut random, 5000);
            std::fs::write(&path, &text).unwrap();
            files.insert(name.as_bytes(), &text).unwrap();
        }
        let [c_path, c_mode] = [path.to_str().unwrap(), mode].map(|it| CString::new(it).unwrap());
        // SAFETY: both strings end in a zero byte.
        let c = unsafe { libc::fopen(c_path.as_ptr(), c_mode.as_ptr()) };
        let mut wave = device.call(8);
        let handle = wave.send_blobs(&[&name]).send_bytes(&[c_mode.as_bytes_with_nul()]).result();
        println!("seed {seed}, mode {mode}");
        assert_eq!(handle == 0, c.is_null());
        if handle != 0 {
            let pair = Pair { c, device: &device, handle: handle as u64 };
            (0..40).for_each(|_| pair.random_step(&mut random, mode.contains('+')));
            // SAFETY: `c` is open, and is not used again.
            assert_eq!(pair.ask(9, &[pair.handle]), unsafe { libc::fclose(c) }.into());
        }
        assert_eq!(files.contents(name.as_bytes()).ok(), std::fs::read(&path).ok());
        device.call(27).send_blobs(&[&name]).result();
    }
    assert_eq!(files.used_bytes(), 0);
}
