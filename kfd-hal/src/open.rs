//! Opening a device node, and saying what to do when that fails.

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;

use crate::{Errno, Fd, OpenMode, Os, Ownership, files};

pub(crate) const KFD_NODE: &str = "/dev/kfd";
pub(crate) const TOPOLOGY_ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";
const MAX_GROUP_FILE_BYTES: usize = 1 << 20;
/// The group that a user namespace shows in place of one that it does not map.
const UNMAPPED_GID: u32 = 65534;
const GROUP_READ_WRITE: u32 = 0o060;

/// A device node that would not open. Its message ends with a remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    path: String,
    errno: Errno,
    driver_in_sysfs: bool,
    ownership: Option<Ownership>,
    group_name: Option<String>,
}

pub(crate) fn device(os: &dyn Os, path: &str) -> Result<Fd, OpenError> {
    files::open(os, path, OpenMode::ReadWrite).map_err(|errno| {
        let ownership = if errno == Errno::EACCES { os.ownership(path).ok() } else { None };
        OpenError(Box::new(Details {
            path: path.into(),
            errno,
            driver_in_sysfs: errno == Errno::ENOENT
                && os.read_dir(TOPOLOGY_ROOT, &mut |_| {}).is_ok(),
            ownership,
            group_name: ownership.and_then(|owner| group_name(os, owner.gid)),
        }))
    })
}

fn group_name(os: &dyn Os, gid: u32) -> Option<String> {
    let groups = files::read_file(os, "/etc/group", MAX_GROUP_FILE_BYTES).ok()?;
    groups.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        let name = fields.next()?;
        (files::decimal(fields.nth(1)?)? == u64::from(gid)).then(|| files::printable(name))
    })
}

impl OpenError {
    /// The device node.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Why it would not open. `ENOENT` means that it does not exist.
    pub fn errno(&self) -> Errno {
        self.0.errno
    }

    fn write_access_remedy(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Ownership { gid, permissions, .. }) = self.0.ownership else {
            return f.write_str("join the group that owns it, usually render or video");
        };
        if gid == UNMAPPED_GID {
            return f.write_str(
                "its group is not mapped into this container; add --group-add keep-groups",
            );
        }
        if gid == 0 || permissions & GROUP_READ_WRITE != GROUP_READ_WRITE {
            return f.write_str(
                "only its owner or root may use it; add a udev rule with GROUP=\"render\", \
                 MODE=\"0660\" and join that group",
            );
        }
        match &self.0.group_name {
            Some(name) => write!(
                f,
                "it belongs to group {name}; run `sudo usermod -aG {name} $USER` and log in \
                 again, or give a container --group-add {gid}"
            ),
            None => write!(
                f,
                "it belongs to group {gid}; join that group, or give a container --group-add {gid}"
            ),
        }
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { path, errno, driver_in_sysfs, .. } = &*self.0;
        write!(f, "cannot open {path}: {errno}; ")?;
        f.write_str(match *errno {
            Errno::EACCES => return self.write_access_remedy(f),
            Errno::ENOENT if *driver_in_sysfs => {
                "the driver is loaded, so the node was not passed into this container; add \
                 --device /dev/kfd --device /dev/dri"
            }
            Errno::ENOENT => {
                "the amdgpu driver is not loaded; it needs an AMD GPU and a kernel with \
                 CONFIG_HSA_AMD (try `sudo modprobe amdgpu`, and see dmesg)"
            }
            Errno::EPERM if path == KFD_NODE && cfg!(target_pointer_width = "32") => {
                "the driver serves only 64-bit programs"
            }
            Errno::EPERM => {
                "a device cgroup forbids it; pass it to the container with --device, or ask the \
                 job scheduler for a GPU"
            }
            Errno::ENXIO | Errno::ENODEV => {
                "no driver is behind the node; load amdgpu, or restart a container that outlived it"
            }
            Errno::EINVAL | Errno::EAGAIN | Errno::EBUSY => {
                "a GPU may be resetting or suspended; try again shortly"
            }
            Errno::EMFILE | Errno::ENFILE => "close some files, or raise `ulimit -n`",
            _ => "dmesg may say why",
        })
    }
}

impl core::error::Error for OpenError {}
