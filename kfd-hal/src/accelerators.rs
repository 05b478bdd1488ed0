//! Every accelerator of the machine, whoever made it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::{Errno, Os, files};

const MAX_NODES: usize = 4096;
const MAX_FILE_BYTES: usize = 64 << 10;

/// Which of the kernel's interfaces an accelerator has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AcceleratorKind {
    /// A render node in `/dev/dri`.
    Gpu,
    /// A node in `/dev/accel`.
    Npu,
}

impl fmt::Display for AcceleratorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "GPU",
            Self::Npu => "NPU",
        })
    }
}

/// A GPU or NPU. Its strings are safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Accelerator {
    /// What it is.
    pub kind: AcceleratorKind,
    /// Its product name where the driver gives one, or else its maker and model number.
    pub name: String,
    /// Its device node. A container may list a node that it was not given.
    pub path: String,
    /// The kernel driver, such as `amdgpu`, `xe` or `intel_vpu`.
    pub driver: Option<String>,
    /// Its PCI vendor and device numbers.
    pub pci_id: Option<(u16, u16)>,
    /// Its PCI address, such as `0000:03:00.0`.
    pub pci_address: Option<String>,
}

/// A class of devices that could not be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot list {path}: {errno}")]
#[non_exhaustive]
pub struct ListError {
    /// The directory in sysfs.
    pub path: &'static str,
    /// Why not; `E2BIG` stands for more than 4096 nodes.
    pub errno: Errno,
}

/// Lists all render nodes and NPUs from sysfs, without opening any. Having none is no error.
///
/// ```
/// for accelerator in kfd_hal::accelerators(&kfd_hal::Linux)? {
///     println!("{} {}: {}", accelerator.kind, accelerator.path, accelerator.name);
/// }
/// # Ok::<(), kfd_hal::ListError>(())
/// ```
pub fn accelerators(os: &dyn Os) -> Result<Vec<Accelerator>, ListError> {
    let mut found = Vec::new();
    for (kind, class, prefix, nodes) in [
        (AcceleratorKind::Gpu, "/sys/class/drm", "renderD", "/dev/dri"),
        (AcceleratorKind::Npu, "/sys/class/accel", "accel", "/dev/accel"),
    ] {
        let numbers = match files::numbered_entries(os, class, prefix, MAX_NODES) {
            Err(Errno::ENOENT) => continue,
            listed => listed.map_err(|errno| ListError { path: class, errno })?,
        };
        found.extend(numbers.into_iter().map(|number| {
            let device = format!("{class}/{prefix}{number}/device");
            describe(os, kind, &device, format!("{nodes}/{prefix}{number}"))
        }));
    }
    Ok(found)
}

/// Which files a device has depends on its bus and driver, so each may be missing.
fn describe(os: &dyn Os, kind: AcceleratorKind, device: &str, path: String) -> Accelerator {
    let read = |name| files::read_file(os, &format!("{device}/{name}"), MAX_FILE_BYTES).ok();
    let link_name = |link: &str| {
        let target = os.read_link(link).ok()?;
        Some(files::printable(target.rsplit('/').next()?.as_bytes()))
    };
    let uevent = read("uevent").unwrap_or_default();
    let variable = |key: &str| {
        let mut lines = uevent.split(|&byte| byte == b'\n');
        lines.find_map(|line| line.strip_prefix(key.as_bytes())).map(files::printable)
    };
    let hex = |digits: &str| u16::try_from(files::number(digits.as_bytes(), 16)?).ok();

    let pci_id = variable("PCI_ID=").and_then(|id| {
        let (vendor, model) = id.split_once(':')?;
        Some((hex(vendor)?, hex(model)?))
    });
    let name = read("product_name")
        .map(|name| files::printable(&name))
        .filter(|name| !name.is_empty())
        .or_else(|| {
            let (vendor, model) = pci_id?;
            Some(format!("{} {kind} {vendor:04x}:{model:04x}", maker(vendor)))
        })
        .or_else(|| variable("OF_COMPATIBLE_0="))
        .or_else(|| link_name(device))
        .unwrap_or_else(|| format!("unnamed {kind}"));
    let driver = link_name(&format!("{device}/driver")).or_else(|| variable("DRIVER="));
    Accelerator { kind, name, path, driver, pci_id, pci_address: variable("PCI_SLOT_NAME=") }
}

fn maker(pci_vendor: u16) -> &'static str {
    match pci_vendor {
        0x1002 | 0x1022 => "AMD",
        0x10de => "NVIDIA",
        0x15ad => "VMware",
        0x17cb => "Qualcomm",
        0x1af4 => "Virtio",
        0x1da3 => "Habana",
        0x8086 => "Intel",
        _ => "PCI",
    }
}
