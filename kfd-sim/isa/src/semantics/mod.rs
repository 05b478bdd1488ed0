//! What instructions compute, each written once for all encodings and generations.
//!
//! Operations are found by mnemonic. Where AMD renamed one, an arm lists both names.

pub(crate) mod atomic;
pub(crate) mod buffer_format;
mod compare;
mod convert;
mod division;
pub(crate) mod dot;
pub(crate) mod float;
pub(crate) mod integer;
pub(crate) mod kernel;
pub(crate) mod minifloat;
mod real;
pub(crate) mod scalar;
#[cfg(test)]
pub(crate) mod tests;

use float::Half;
use kernel::Kernel;

/// The per-lane operation with this mnemonic, less its `v_`, `v_dual_`, `v_pk_` or `v_s_`.
pub(crate) fn lane_operation(name: &str) -> Option<Kernel> {
    let special = integer::operation(name)
        .or_else(|| convert::operation(name))
        .or_else(|| dot::operation(name))
        .or_else(|| compare::operation(name))
        .or_else(|| real::fixed_format(name));
    special.or_else(|| match name.rsplit_once('_')? {
        (stem, "f16") => real::operation::<Half>(stem),
        (stem, "f32") => real::operation::<f32>(stem),
        (stem, "f64") => real::operation::<f64>(stem),
        _ => None,
    })
}
