//! HIP's types, constants and signatures, from its headers by bindgen.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;

use anyhow::{Context as _, Result, anyhow};
use quote::ToTokens;
use regex::Regex;
use syn::{ForeignItem, Item, Signature};

use super::served::Served;
use crate::context::{Context, Input};
use crate::source::HIP;

const HEADERS: [&str; 13] = [
    "hip_runtime_api.h",
    "hip_deprecated.h",
    "hip_version.h",
    "hip_common.h",
    "linker_types.h",
    "driver_types.h",
    "texture_types.h",
    "surface_types.h",
    "channel_descriptor.h",
    "amd_detail/host_defines.h",
    "amd_detail/amd_channel_descriptor.h",
    "amd_detail/amd_hip_vector_types.h",
    "amd_detail/amd_hip_runtime_pt_api.h",
];

/// Headers of the C library, for which the first lines below stand in.
const EMPTY: [&str; 6] = ["string.h", "stdint.h", "stddef.h", "stdbool.h", "stdlib.h", "limits.h"];

const CODE: &str = "
typedef __SIZE_TYPE__ size_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
#define bool _Bool
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hip_deprecated.h>

// Macros with a cast, which bindgen leaves out.
static const size_t STREAM_LEGACY = (size_t)hipStreamLegacy;
static const size_t STREAM_PER_THREAD = (size_t)hipStreamPerThread;
static const size_t LAUNCH_BUFFER_POINTER = (size_t)HIP_LAUNCH_PARAM_BUFFER_POINTER;
static const size_t LAUNCH_BUFFER_SIZE = (size_t)HIP_LAUNCH_PARAM_BUFFER_SIZE;
static const size_t LAUNCH_END = (size_t)HIP_LAUNCH_PARAM_END;
static const int CPU_DEVICE = hipCpuDeviceId;
static const int INVALID_DEVICE = hipInvalidDeviceId;

// The symbol that programs built for HIP 5 call.
#undef hipGetDeviceProperties
__typeof__(hipGetDevicePropertiesR0000) hipGetDeviceProperties;

// No header declares these. clang calls the first five (CGCUDANV.cpp), up to the parameters here.
void **__hipRegisterFatBinary(const void *wrapper);
void __hipUnregisterFatBinary(void **binary);
void __hipRegisterFunction(void **binary, const void *function, const char *name);
void __hipRegisterVar(void **binary, const void *shadow, const char *name);
void __hipRegisterManagedVar(void **binary, void **pointer, const void *initial, const char *name,
                             size_t size, unsigned align);
float __gnu_h2f_ieee(unsigned short bits);
unsigned short __gnu_f2h_ieee(float value);
const char *hiprtcGetErrorString(int result), *hipGetCmdName(unsigned id);
const char *amd_dbgapi_get_build_name(void), *amd_dbgapi_get_git_hash(void);
";

const WANTED: &str = "STREAM_.*|LAUNCH_.*|.*_DEVICE|HIP_VERSION|hipHost(Malloc|Register).*\
    |hipEvent[A-Z].*|hipStream[A-Z].*|hipDevice(Schedule|Malloc|Map|Lmem).*|hipMemAttach.*";

pub(super) struct Declarations {
    /// The Rust for all but the functions.
    pub(super) types: String,
    pub(super) functions: BTreeMap<String, Signature>,
}

impl Declarations {
    pub(super) fn read(cx: &mut Context, served: &Served) -> Result<(Vec<Input>, Self)> {
        // bindgen would panic where there is no libclang.
        if !clang_sys::is_loaded() {
            clang_sys::load().map_err(|why| anyhow!("install libclang-22-dev: {why}"))?;
        }
        let (folder, mut inputs) = (tempfile::tempdir()?, Vec::new());
        fs::create_dir_all(folder.path().join("hip/amd_detail"))?;
        EMPTY.iter().try_for_each(|name| fs::write(folder.path().join(name), ""))?;
        for name in HEADERS {
            let input = cx.read(&HIP, name)?;
            fs::write(folder.path().join("hip").join(name), &input.text)?;
            inputs.push(input);
        }
        // The rest of this header is C++.
        let extensions = cx.read(&HIP, "hip_ext.h")?;
        let launches = Regex::new(r"hipError_t hip(Ext|Hcc)ModuleLaunchKernel\([^;]*;")?;
        let launches: String = launches.find_iter(&extensions.text).map(|it| it.as_str()).collect();
        inputs.push(extensions);

        let bindgen = || {
            bindgen::builder()
                .header_contents("hip.h", &format!("{CODE}\n{launches}"))
                .clang_args(["--target=x86_64-unknown-linux-gnu", "-nostdinc", "-I"])
                .clang_arg(folder.path().display().to_string())
                .detect_include_paths(false)
                .ctypes_prefix("ffi")
                .newtype_global_enum("hipError_t")
                .prepend_enum_name(false)
                .derive_default(true)
                .generate_comments(false)
                .formatter(bindgen::Formatter::None)
        };
        let mut functions = BTreeMap::new();
        for item in syn::parse_file(&bindgen().generate()?.to_string())?.items {
            let Item::ForeignMod(block) = item else { continue };
            for item in block.items {
                if let ForeignItem::Fn(function) = item {
                    functions.insert(function.sig.ident.to_string(), function.sig);
                }
            }
        }

        let names: Vec<_> = served.names().collect();
        let needed = bindgen().allowlist_function(names.join("|"));
        let needed = needed.allowlist_var(WANTED).allowlist_type("hipGraphInstantiateFlags");
        let mut items = syn::parse_file(&needed.generate()?.to_string())?.items;
        items.retain(|item| !matches!(item, Item::ForeignMod(_)));
        let mut types = String::from("use core::ffi;\n");
        types.extend(items.iter().map(|item| item.to_token_stream().to_string()));
        types += &error_table(&items)?;
        Ok((inputs, Self { types, functions }))
    }
}

/// Each error with its name, and with the words of that name as its message.
fn error_table(items: &[Item]) -> Result<String> {
    let word_start = Regex::new("([a-z])([A-Z])|([A-Z])([A-Z][a-z])")?;
    let mut rows = String::new();
    for item in items {
        let Item::Const(constant) = item else { continue };
        if constant.ty.to_token_stream().to_string() == "hipError_t" {
            let name = constant.ident.to_string();
            let words = match name.as_str() {
                "hipSuccess" => "NoError",
                "hipErrorUnknown" => "UnknownError",
                name => name.strip_prefix("hipError").context("an error has another prefix")?,
            };
            let message = word_start.replace_all(words, "$1$3 $2$4").to_lowercase();
            writeln!(rows, "({name}, c{name:?}, c{message:?}),")?;
        }
    }
    Ok(format!("pub(crate) const ERRORS: &[(hipError_t, &ffi::CStr, &ffi::CStr)] = &[{rows}];"))
}
