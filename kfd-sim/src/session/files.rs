//! The machine's files, written out, so that any way of reading a file or a directory works.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::Sim;
use crate::sysfs::{DRM_BY_NUMBER, Entry, ROOTS};

/// The part of the folder that stands for `/`.
pub const FILES: &str = "root";

/// Whether the machine shows its own file at `path`, which is absolute and has no `.` or `..`.
pub fn is_shown(path: &[u8]) -> bool {
    let below = |root: &&str| matches!(path.strip_prefix(root.as_bytes()), Some([] | [b'/', ..]));
    ROOTS.iter().any(below) || path.starts_with(DRM_BY_NUMBER.as_bytes())
}

/// The number of a device node.
///
/// Only root can make a node, so an empty file stands in. Its mode marks it and its modification
/// time holds the number. `stat` then tells all, with no table to lock or to lose in `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceNumber {
    /// The driver's number.
    pub major: u8,
    /// The device's number.
    pub minor: u8,
}

impl DeviceNumber {
    /// Linux picks this one at boot, from 234 up.
    pub const KFD: Self = Self { major: 235, minor: 0 };
    const DRM_MAJOR: u8 = 226;
    const STAND_IN_MODE: u32 = libc::S_IFREG | libc::S_ISVTX | 0o666;

    /// The device that a file with this status stands for.
    pub fn of(mode: u32, size: u64, modified: i64) -> Option<Self> {
        let [major, minor] = u16::try_from(modified).ok()?.to_be_bytes();
        let number = Self { major, minor };
        let is_known = number == Self::KFD || major == Self::DRM_MAJOR;
        (is_known && mode == Self::STAND_IN_MODE && size == 0).then_some(number)
    }

    /// Makes an empty file stand for the device.
    pub fn stamp(self, file: &File) -> io::Result<()> {
        let seconds = u16::from_be_bytes([self.major, self.minor]);
        file.set_permissions(Permissions::from_mode(Self::STAND_IN_MODE))?;
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()))
    }

    /// Where the node is.
    pub fn path(self) -> String {
        match self {
            Self::KFD => "/dev/kfd".to_owned(),
            Self { minor, .. } => format!("/dev/dri/renderD{minor}"),
        }
    }
}

pub(super) fn write(sim: &Sim, root: &Path) -> io::Result<()> {
    let machine = sim.machine().map_err(io::Error::other)?;
    let place = |path: &str| root.join(path.trim_start_matches('/'));
    fs::create_dir_all(place("/sys/dev/char"))?;
    // A directory sorts before what it holds.
    for (path, entry) in machine.tree().entries() {
        let path = place(path);
        match entry {
            Entry::Directory => fs::create_dir_all(path)?,
            Entry::Text(text) => {
                fs::write(&path, text)?;
                fs::set_permissions(path, Permissions::from_mode(0o444))?;
            }
            Entry::Link(target) => symlink(target, path)?,
            Entry::Kfd => DeviceNumber::KFD.stamp(&File::create(path)?)?,
            Entry::Render(gpu) => {
                let minor = machine.gpus.devices[*gpu].node.render_minor() as u8;
                DeviceNumber { major: DeviceNumber::DRM_MAJOR, minor }
                    .stamp(&File::create(path)?)?;
                let by_number = place(&format!("{DRM_BY_NUMBER}{minor}"));
                symlink(format!("../../class/drm/renderD{minor}"), by_number)?;
            }
            Entry::Hidden => return Err(io::Error::other("a file cannot show a hidden GPU")),
        }
    }
    fs::create_dir_all(place("/sys/class/kfd"))?;
    symlink("../../devices/virtual/kfd/kfd", place("/sys/class/kfd/kfd"))
}
