//! Runs bindgen where it can see the locked headers and nothing else of this machine.

use std::fs;

use anyhow::{Context as _, Result, anyhow, ensure};

use super::bindings::Bindings;
use super::c_check;
use crate::context::Input;

/// The types that the headers expect from their surroundings.
const PRELUDE: &str = "
#define INTEGER(bits) \\
    typedef __UINT##bits##_TYPE__ uint##bits##_t, __u##bits; \\
    typedef __INT##bits##_TYPE__ int##bits##_t, __s##bits;
INTEGER(8) INTEGER(16) INTEGER(32) INTEGER(64)
typedef __SIZE_TYPE__ size_t, __kernel_size_t;
#define INT32_MAX __INT32_MAX__
#define offsetof __builtin_offsetof
#define __aligned_u64 __u64
#ifndef __cplusplus
#define bool _Bool
#endif
";

/// Annotations that `make headers_install` would remove.
const ANNOTATIONS: [&str; 2] = ["-D__user=", "-D__counted_by(field)="];

/// The subfolder for headers that are not inputs.
const STAND_INS: &str = "stand-ins";

/// Headers for which the prelude stands in.
const EMPTY: &[&str] = &[
    "linux/types.h",
    "linux/bits.h",
    "linux/const.h",
    "stddef.h",
    "stdint.h",
    "stdbool.h",
    "cstddef",
    "cstdint",
];

/// Headers that only pass on to the generic request encoding, on x86-64 and AArch64 alike.
const REQUEST_ENCODING: &[&str] = &["linux/ioctl.h", "asm/ioctl.h"];

/// An include folder.
pub(super) struct Headers(tempfile::TempDir);

impl Headers {
    pub(super) fn new() -> Result<Self> {
        // bindgen would panic where there is no libclang.
        if !clang_sys::is_loaded() {
            clang_sys::load().map_err(|why| anyhow!("install libclang-22-dev: {why}"))?;
        }
        let headers = Self(tempfile::tempdir()?);
        for name in EMPTY {
            headers.write(&format!("{STAND_INS}/{name}"), "")?;
        }
        for name in REQUEST_ENCODING {
            headers.write(&format!("{STAND_INS}/{name}"), "#include <asm-generic/ioctl.h>\n")?;
        }
        Ok(headers)
    }

    pub(super) fn add(&self, name: &str, input: &Input) -> Result<()> {
        self.write(name, &input.text)
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.0.path()))?;
        Ok(fs::write(path, text)?)
    }

    /// The items of `code` whose names match one of `wanted`, and the types that those use,
    /// once GCC has agreed with every number.
    /// `file` is what to call the code: it ends in `.h` for C and `.hpp` for C++.
    pub(super) fn parse(&self, file: &str, code: &str, wanted: &[&str]) -> Result<Bindings> {
        self.write(file, &format!("{PRELUDE}\n{code}\n"))?;
        let folder = self.0.path().to_str().context("the temporary folder's name is not UTF-8")?;
        let stand_ins = format!("{folder}/{STAND_INS}");
        let builder = bindgen::builder()
            .header(format!("{folder}/{file}"))
            .clang_args(["--target=x86_64-unknown-linux-gnu", "-nostdinc", "-I", folder])
            .clang_args(["-I", &stand_ins])
            .clang_args(ANNOTATIONS)
            .detect_include_paths(false)
            // Request numbers need `sizeof`, which only clang itself can evaluate.
            .clang_macro_fallback()
            .clang_macro_fallback_build_dir(folder)
            .explicit_padding(true)
            .prepend_enum_name(false)
            .disable_name_namespacing()
            .generate_comments(false)
            .ignore_functions()
            .formatter(bindgen::Formatter::None)
            .allowlist_item(wanted.join("|"));
        let generated = builder.generate()?.to_string();
        // A pattern that matches nothing is no error to bindgen.
        for pattern in wanted {
            let name = pattern.rsplit("::").next().unwrap_or(pattern).replace(".*", r"\w*");
            let regex = regex::Regex::new(&format!(r"\b({name})\b"))?;
            ensure!(regex.is_match(&generated), "{file} has no {pattern}");
        }
        let bindings = Bindings::read(&generated)?;

        // GCC gets this machine's real headers first, so a wrong stand-in would show too.
        let flags = ["-I", folder, "-idirafter", &stand_ins, ANNOTATIONS[0], ANNOTATIONS[1]];
        c_check::run(&bindings, &self.0.path().join(format!("check-{file}")), code, &flags)?;
        Ok(bindings)
    }
}
