//! The files of `kfd-abi`.

mod bindings;
mod code_object;
mod driver;
mod headers;

use anyhow::Result;

use crate::context::Context;

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    driver::generate(cx)?;
    code_object::generate(cx)
}

fn output(module: &str) -> String {
    format!("kfd-abi/src/generated/{module}.rs")
}
