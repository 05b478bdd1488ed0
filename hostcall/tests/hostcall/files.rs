//! The file systems against each other, and so against the host's kernel.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use kfd_hostcall::fs::{
    Access, Errno, File, FileSystem, HostFs, MemFs, OpenOptions, SeekFrom, Stat,
};

use crate::device::open;

fn mode(mode: &str) -> OpenOptions {
    OpenOptions::from_mode(mode.as_bytes()).unwrap()
}

/// A file system under test, and the files that are open in it.
struct Subject {
    files: Box<dyn FileSystem>,
    /// Deep enough that no path here climbs out of the top directory.
    base: String,
    open: [Option<Box<dyn File>>; 3],
}

impl Subject {
    fn new(mut files: Box<dyn FileSystem>, top: &str) -> Self {
        for directory in ["1", "1/2", "1/2/3"] {
            files.mkdir(format!("{top}{directory}").as_bytes(), 0o777).unwrap();
        }
        Self { files, base: format!("{top}1/2/3"), open: Default::default() }
    }

    fn path(&self, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut path = self.base.clone();
        for _ in 0..random.choice([1, 1, 1, 2, 2, 3]).unwrap() {
            path += &match random.u8(..40) {
                0 => format!("/{}", "n".repeat(random.usize(255..257))),
                1..7 => random.choice(["/.", "/..", "/"]).unwrap().into(),
                _ => format!("/{}", random.char('a'..='c')),
            };
        }
        path.bytes().chain((random.u8(..10) == 0).then_some(b'/')).collect()
    }

    /// Makes the call that `seed` picks, and describes it and its outcome.
    fn step(&mut self, seed: u64) -> (String, Result<String, Errno>) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (path, other, slot) = (self.path(random), self.path(random), random.usize(..3));
        let shown = |path: &[u8]| String::from_utf8_lossy(&path[self.base.len()..]).into_owned();
        let (name, done) = (shown(&path), |()| String::new());
        match random.u8(..16) {
            0..3 => {
                let mut options = OpenOptions::default();
                options.access =
                    [Access::Read, Access::Write, Access::ReadWrite][random.usize(..3)];
                options.create = random.bool();
                [options.append, options.exclusive, options.truncate] =
                    std::array::from_fn(|_| random.u8(..4) == 0);
                let opened = self.files.open(&path, options).map(|it| self.open[slot] = Some(it));
                (format!("open {name} {options:?}"), opened.map(done))
            }
            3 => (format!("stat {name}"), self.files.stat(&path).map(comparable)),
            4 => (format!("unlink {name}"), self.files.unlink(&path).map(done)),
            5 => (format!("mkdir {name}"), self.files.mkdir(&path, 0o777).map(done)),
            6 => (format!("rmdir {name}"), self.files.rmdir(&path).map(done)),
            7 | 8 => {
                // A file named with a slash may break two rules, and kernels check them in
                // different orders.
                let slash = path.ends_with(b"/") || other.ends_with(b"/");
                let renamed = self.files.rename(&path, &other).map_err(|errno| match errno {
                    Errno::ENOTEMPTY if slash => Errno::ENOTDIR,
                    other => other,
                });
                (format!("rename {name} {}", shown(&other)), renamed.map(done))
            }
            _ => match &mut self.open[slot] {
                Some(file) => use_file(file.as_mut(), random),
                None => ("nothing".into(), Err(Errno::EBADF)),
            },
        }
    }
}

fn use_file(file: &mut dyn File, random: &mut fastrand::Rng) -> (String, Result<String, Errno>) {
    let mut bytes: Vec<_> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
    let is_regular = file.stat().unwrap().file_type() == Stat::REGULAR;
    let (call, outcome) = match random.u8(..7) {
        0 | 1 => ("read", file.read(&mut bytes).map(|count| format!("{:?}", &bytes[..count]))),
        2 | 3 => ("write", file.write(&bytes).map(|count| count.to_string())),
        // Positions in a directory are each file system's own affair.
        4 | 5 if is_regular => {
            let by = random.i64(-60..60);
            let to = [SeekFrom::Start(by.unsigned_abs()), SeekFrom::Current(by), SeekFrom::End(by)];
            ("seek", file.seek(to[random.usize(..3)]).map(|at| at.to_string()))
        }
        _ => ("fstat", file.stat().map(comparable)),
    };
    (call.into(), outcome)
}

fn comparable(stat: Stat) -> String {
    match stat.file_type() {
        Stat::DIRECTORY => "directory".into(),
        other => format!("{other:o}, {} bytes, {} links", stat.size, stat.links),
    }
}

#[test]
fn memory_confined_and_pass_through_files_give_the_same_results_and_errnos() {
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        let [inner, outer] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut subjects = [
            Subject::new(Box::new(HostFs::unconfined()), &format!("{}/", outer.path().display())),
            Subject::new(Box::new(HostFs::confined(inner.path()).unwrap()), ""),
            Subject::new(Box::new(MemFs::new(1 << 20)), "/"),
        ];
        for step in 0..200 {
            let [host, confined, memory] =
                subjects.each_mut().map(|it| it.step(seed * 1000 + step));
            assert_eq!(confined, host, "confined, seed {seed}, step {step}");
            assert_eq!(memory, host, "in memory, seed {seed}, step {step}");
            seen.extend(host.1.err().map(Errno::raw));
        }
    }
    use libc::{EBADF, EBUSY, EEXIST, EINVAL, EISDIR, ENAMETOOLONG, ENOENT, ENOTDIR, ENOTEMPTY};
    let expected = [EBADF, EBUSY, EEXIST, EINVAL, EISDIR, ENAMETOOLONG, ENOENT, ENOTDIR, ENOTEMPTY];
    assert_eq!(seen, expected.into(), "the walk is too tame");
}

#[test]
fn no_path_or_link_leads_out_of_a_confined_directory() {
    let top = tempfile::tempdir().unwrap();
    let (jail, outside) = (top.path().join("jail"), top.path().join("outside"));
    for directory in [&jail.join("sub"), &outside.join("empty")] {
        std::fs::create_dir_all(directory).unwrap();
    }
    std::fs::write(outside.join("file"), "kept").unwrap();
    std::fs::write(jail.join("mine"), "mine").unwrap();
    symlink("../outside", jail.join("relative")).unwrap();
    symlink(&outside, jail.join("absolute")).unwrap();
    symlink("../outside/new", jail.join("dangling")).unwrap();
    symlink("../mine", jail.join("sub/inside")).unwrap();

    let mut files = HostFs::confined(&jail).unwrap();
    for way in
        ["../outside", "sub/../../outside", "relative", "absolute", outside.to_str().unwrap()]
    {
        let [file, new, empty] =
            ["file", "new", "empty"].map(|it| format!("{way}/{it}").into_bytes());
        let attempts = [
            files.open(&file, mode("r")).map(drop),
            files.open(&new, mode("w")).map(drop),
            files.stat(&file).map(drop),
            files.stat(way.as_bytes()).map(drop),
            files.unlink(&file),
            files.rename(&file, b"taken"),
            files.rename(b"mine", &file),
            files.mkdir(&new, 0o777),
            files.rmdir(&empty),
        ];
        assert_eq!(attempts, [Err(Errno::EACCES); 9], "{way}");
    }
    assert_eq!(files.open(b"dangling", mode("w")).err(), Some(Errno::EACCES));
    assert_eq!(files.mkdir(b"dangling/", 0o777), Err(Errno::EEXIST));
    assert_eq!(files.rename(b"relative/", b"taken"), Err(Errno::ENOTDIR));
    assert_eq!(files.rename(b"..", b"taken"), Err(Errno::EBUSY));
    assert_eq!(files.stat(b"sub/inside").map(|stat| stat.size), Ok(4));
    assert_eq!(std::fs::read(outside.join("file")).unwrap(), b"kept");
    assert_eq!(std::fs::read_dir(&outside).unwrap().count(), 2);
}

#[test]
fn memory_files_stop_at_the_limit_and_give_space_back_at_the_last_close() {
    let mut files = MemFs::new(1000);
    let mut file = open(&files, "big", "w");
    assert_eq!(file.write(&[1; 600]), Ok(1000 - 512));
    assert_eq!(file.write(&[1]), Err(Errno::ENOSPC));
    assert_eq!(file.seek(SeekFrom::Start(i64::MAX as u64)), Ok(i64::MAX as u64));
    assert_eq!(file.write(&[1]), Err(Errno::ENOSPC));
    assert_eq!(file.seek(SeekFrom::Current(1)), Err(Errno::EINVAL));
    files.unlink(b"big").unwrap();
    assert_eq!(files.mkdir(b"more", 0o777), Err(Errno::ENOSPC));
    drop(file);
    assert_eq!(files.insert(b"too big", &[0; 489]), Err(Errno::ENOSPC));
    assert_eq!(files.used_bytes(), 0);
}

#[test]
fn memory_directories_nest_to_any_depth_and_paths_stop_at_the_root() {
    let mut files = MemFs::new(100 << 20);
    files.mkdir(b"a", 0o777).unwrap();
    for _ in 0..30_000 {
        files.mkdir(b"b", 0o777).unwrap();
        files.rename(b"a", b"b/a").unwrap();
        files.rename(b"b", b"a").unwrap();
    }
    assert_eq!(files.stat(b"/../../a/a"), files.stat(b"a/a"));
    assert_eq!(files.stat("a/".repeat(2047).as_bytes()).map(|it| it.mode), Ok(0o040_755));
    assert_eq!(files.stat("a/".repeat(2048).as_bytes()), Err(Errno::ENAMETOOLONG));
}
