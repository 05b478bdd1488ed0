//! The kernel's interface: ioctls, error numbers, sysfs constants and mmap offsets.

use std::fmt::Write;

use anyhow::{Result, ensure};
use regex::Regex;

use super::bindings::Bindings;
use super::headers::Headers;
use super::output;
use crate::context::{Context, Input};
use crate::source::LINUX;

pub(super) fn generate(cx: &mut Context) -> Result<()> {
    let headers = Headers::new()?;
    let mut uapi = |name: &str| -> Result<Input> {
        let input = cx.read(&LINUX, &format!("include/uapi/{name}"))?;
        headers.add(name, &input)?;
        Ok(input)
    };
    let encoding = uapi("asm-generic/ioctl.h")?;
    let (kfd, sysfs) = (uapi("linux/kfd_ioctl.h")?, uapi("linux/kfd_sysfs.h")?);
    let (drm, amdgpu) = (uapi("drm/drm.h")?, uapi("drm/amdgpu_drm.h")?);
    let drm_mode = uapi("drm/drm_mode.h")?;
    let sync_file = uapi("linux/sync_file.h")?;
    let errnos = [uapi("asm-generic/errno-base.h")?, uapi("asm-generic/errno.h")?];

    let wanted = ["kfd_.*", "KFD_.*", "AMDKFD_.*", "NUM_OF_SUPPORTED_GPUS"];
    let bindings = headers.parse("kfd.h", "#include <linux/kfd_ioctl.h>", &wanted)?;
    let type_of = |name: &str| if name.starts_with("KFD_EC_MASK") { "u64" } else { "u32" };
    let mut code = bindings.to_module("The ioctls of `/dev/kfd`, under their C names.", type_of)?;
    code += &requests(&bindings, "AMDKFD_IOC_", &[&kfd])?;
    cx.emit_rust(&output("ioctl"), [&kfd, &encoding], &code)?;

    let wanted = [
        "DRM_IOCTL_(VERSION|GET_CLIENT|GET_CAP|AMDGPU_INFO)",
        "DRM_(IOCTL_BASE|COMMAND_BASE|AMDGPU_INFO)",
        "drm_(version|client|get_cap)",
        "drm_amdgpu_(info.*|memory_info)",
        "AMDGPU_(INFO|IDS_FLAGS|FAMILY|VRAM_TYPE|HW_IP)_.*",
    ];
    let bindings = headers.parse("amdgpu.h", "#include <drm/amdgpu_drm.h>", &wanted)?;
    let doc = "The ioctls of a render node that a compute client needs, under their C names.";
    let type_of = |name: &str| {
        if name.starts_with("AMDGPU_IDS_FLAGS") && !name.ends_with("_SHIFT") {
            "u64"
        } else {
            "u32"
        }
    };
    let mut code = bindings.to_module(doc, type_of)?;
    code += &requests(&bindings, "DRM_IOCTL_", &[&drm, &amdgpu])?;
    cx.emit_rust(&output("drm"), [&drm, &drm_mode, &amdgpu, &encoding], &code)?;

    let code = "#include <linux/sync_file.h>";
    let wanted = ["SYNC_IOC_FILE_INFO", "sync_(file|fence)_info"];
    let bindings = headers.parse("sync.h", code, &wanted)?;
    let mut code = bindings.to_module("The ioctl that reads a sync_file's status.", |_| "u32")?;
    code += &requests(&bindings, "SYNC_IOC_", &[&sync_file])?;
    cx.emit_rust(&output("sync_file"), [&sync_file, &encoding], &code)?;

    let bindings = headers.parse("sysfs.h", "#include <linux/kfd_sysfs.h>", &["HSA_.*"])?;
    let type_of = |name: &str| {
        let is_debug_prop = name.starts_with("HSA_DBG_") && !name.ends_with("_SHIFT");
        if is_debug_prop { "u64" } else { "u32" }
    };
    let code = bindings.to_module("The flags and types in KFD's topology files.", type_of)?;
    cx.emit_rust(&output("sysfs"), [&sysfs], &code)?;

    // Every architecture with a KFD has the generic numbers.
    let bindings = headers.parse("numbers.h", "#include <asm-generic/errno.h>", &["E.*"])?;
    let mut code = "impl super::Errno {\n".to_owned();
    for (name, number) in &bindings.constants {
        writeln!(code, "/// Number {number}.\npub const {name}: Self = Self({number});")?;
    }
    cx.emit_rust(&output("errno"), &errnos, &(code + "}"))?;

    // This header compiles only inside the kernel, so take just the lines that matter.
    let private = cx.read(&LINUX, "drivers/gpu/drm/amd/amdkfd/kfd_priv.h")?;
    let joined = private.text.replace("\\\n", " ");
    let defines = Regex::new(r"(?m)^#define (KFD_MMAP_\w+|KFD_GPU_ID_HASH_WIDTH)\s.*\n")?;
    let defines: String = defines.find_iter(&joined).map(|line| line.as_str()).collect();
    let bindings = headers.parse("mmap.h", &defines, &["KFD_MMAP_.*", "KFD_GPU_ID_HASH_WIDTH"])?;
    let type_of = |name: &str| {
        if name.ends_with("_SHIFT") || name.ends_with("_WIDTH") { "u32" } else { "u64" }
    };
    let code = bindings.to_module("The fields of an `mmap` offset on `/dev/kfd`.", type_of)?;
    cx.emit_rust(&output("mmap"), [&private], &code)
}

/// Binds each request to the argument type that its `#define` names, and lists their names.
fn requests(bindings: &Bindings, prefix: &str, headers: &[&Input]) -> Result<String> {
    let text: String = headers.iter().map(|header| header.text.replace("\\\n", " ")).collect();
    let define = Regex::new(&format!(
        r"(?m)^#define\s+({prefix}\w+)\s+\w*_IO[RW]*\s*\(.*?(?:struct (\w+))?\)"
    ))?;
    let (mut impls, mut list) = (String::new(), String::new());
    let is_generated = |name: &str| bindings.names().any(|generated| generated == name);
    for found in define.captures_iter(&text) {
        let request = &found[1];
        if !is_generated(request) {
            // bindgen drops a macro that it cannot evaluate, without a word.
            ensure!(prefix != "AMDKFD_IOC_", "bindgen dropped {request}");
            continue;
        }
        writeln!(list, "({request}, {request:?}),")?;
        if let Some(argument) = found.get(2).map(|name| name.as_str()) {
            writeln!(
                impls,
                "impl crate::Ioctl for {argument} {{
                    const REQUEST: u32 = {request};
                    const NAME: &'static str = {request:?};
                }}"
            )?;
        }
    }
    Ok(format!(
        "\n{impls}
        /// Every request of this module, with its name.
        pub const REQUESTS: &[(u32, &str)] = &[{list}];

        /// The name of a request. Like the driver, it ignores the size and the direction.
        pub fn name(request: u32) -> Option<&'static str> {{
            crate::Request::new(request).name_in(REQUESTS)
        }}"
    ))
}
