//! The names under which GPUs are sold, which the topology lacks.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;

use crate::files::read_file;
use crate::{Gpu, Os};

/// libdrm's list: lines of a hex device id, a hex revision and a name, with commas between.
const LIST_PATH: &str = "/usr/share/libdrm/amdgpu.ids";
const MAX_LIST_BYTES: usize = 4 << 20;
const MAX_NAME_BYTES: usize = 256;

/// The names in libdrm's list.
#[derive(Debug)]
pub struct Products(String);

impl Products {
    /// The list that `os` has; empty where libdrm's data is not installed.
    pub fn installed(os: &dyn Os) -> Self {
        let list = read_file(os, LIST_PATH, MAX_LIST_BYTES).unwrap_or_default();
        Self(String::from_utf8_lossy(&list).into_owned())
    }

    /// One chip is sold under several names, so without a revision there may be no answer.
    pub fn name(&self, device_id: u32, revision: Option<u32>) -> Option<&str> {
        let mut names = self.0.lines().filter_map(|line| {
            let mut fields = line.splitn(3, ',').map(str::trim);
            let mut hex = || u32::from_str_radix(fields.next()?, 16).ok();
            let listed = (hex()?, hex()?);
            fields.next().filter(|_| listed == (device_id, revision.unwrap_or(listed.1)))
        });
        let first = names.next()?;
        names.all(|name| name == first).then_some(first)
    }

    /// The name that a server card carries itself.
    pub fn from_firmware(os: &dyn Os, gpu: &Gpu) -> Option<String> {
        let minor = gpu.properties().drm_render_minor;
        let path = format!("/sys/class/drm/renderD{minor}/device/product_name");
        let name = read_file(os, &path, MAX_NAME_BYTES).ok()?;
        Some(String::from_utf8_lossy(&name).trim().to_owned()).filter(|name| !name.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::Products;

    #[test]
    fn a_name_is_given_only_when_it_is_certain() {
        let list = "# a, b, c\n1.0.0\n10AB,\tC0,\tBig, Fast\n10AB,\tC1,\tSmall\n2000,\t00,\tOnly\n";
        let products = Products(list.into());
        assert_eq!(products.name(0x10ab, Some(0xc0)), Some("Big, Fast"));
        assert_eq!(products.name(0x10ab, Some(0xc2)), None);
        assert_eq!(products.name(0x10ab, None), None);
        assert_eq!(products.name(0x2000, None), Some("Only"));
    }
}
