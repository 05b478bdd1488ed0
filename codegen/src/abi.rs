//! The files of `kfd-abi`.

mod bindings;
mod c_check;
mod code_object;
mod driver;
mod headers;
mod module;

use anyhow::Result;

use crate::context::Context;

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    driver::generate(cx)?;
    code_object::generate(cx)
}

fn output(module: &str) -> String {
    format!("kfd-abi/src/generated/{module}.rs")
}
