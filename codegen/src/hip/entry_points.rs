//! A C function for each symbol, with the signature of HIP's header, that calls `kfd-hip`'s own.

use std::fmt::Write as _;

use anyhow::{Context, Result};
use quote::ToTokens;
use syn::FnArg;

use super::Export;
use super::declarations::Declarations;
use super::served::{PER_THREAD, Served};

const IMPORTS: &str = "
use core::ffi;

use crate::api;
use crate::boundary::{FromC, call, guard, missing};
use crate::sys::*;
use crate::thread::with_own_null_stream;
";

pub(super) fn render(
    exports: &[Export],
    served: &Served,
    declarations: &Declarations,
) -> Result<String> {
    let (mut code, mut addresses) = (String::from(IMPORTS), String::new());
    let mut missing = [String::new(), String::new()];
    for Export { name: symbol, .. } in exports {
        let Some((name, function)) = served.find(symbol) else {
            let result = declarations.functions.get(symbol).map(|it| it.output.to_token_stream());
            let gives_text = result.is_some_and(|it| it.to_string().ends_with("c_char"));
            writeln!(missing[usize::from(gives_text)], "    {symbol}")?;
            continue;
        };
        let signature = declarations.functions.get(name);
        let signature = signature.with_context(|| format!("no header declares {name}"))?;
        let mut arguments = String::from(if function.takes_runtime { "runtime, " } else { "" });
        for parameter in signature.inputs.iter().take(function.parameters) {
            if let FnArg::Typed(parameter) = parameter {
                write!(arguments, "FromC::from_c({}), ", parameter.pat.to_token_stream())?;
            }
        }
        let body = format!("unsafe {{ api::{}({arguments}) }}", function.path);
        let mut body = match function.takes_runtime {
            true => format!("call(|runtime| {body})"),
            false => format!("guard(|| {body})"),
        };
        if symbol.ends_with(PER_THREAD) {
            body = format!("with_own_null_stream(|| {body})");
        }
        let (inputs, output) =
            (signature.inputs.to_token_stream(), signature.output.to_token_stream());
        writeln!(
            code,
            "\n#[unsafe(no_mangle)]\npub unsafe extern \"C\" fn {symbol}({inputs}) {output} {{ {body} }}"
        )?;
        writeln!(addresses, "{symbol:?} => {symbol} as *mut ffi::c_void,")?;
    }
    let [statuses, texts] = missing;
    Ok(format!(
        "{code}
/// The address of a function that is served.
pub(crate) fn address_of(name: &str) -> Option<*mut ffi::c_void> {{
    Some(match name {{ {addresses} _ => return None }})
}}

missing! {{ hipError_t = hipErrorNotSupported;\n{statuses}}}

missing! {{ *const ffi::c_char = c\"not supported\".as_ptr();\n{texts}}}
"
    ))
}
