//! Arbitrary code objects.

use std::format;
use std::string::String;
use std::vec::Vec;

use arbitrary::{Result, Unstructured};
use kfd_abi::{ArbitraryFor, KernelDescriptor, Target};

use super::ObjectBuilder;
use crate::ArgumentKind;
use crate::metadata::HIDDEN_KINDS;

/// One that always builds: up to 4 kernels, whose code is any dwords, and up to 8 variables.
impl ArbitraryFor<'_> for ObjectBuilder {
    fn arbitrary_for(target: Target, u: &mut Unstructured<'_>) -> Result<Self> {
        let (mut object, mut names) = (Self::new(target), Vec::new());
        for index in 0..u.int_in_range(1..=4)? {
            let (name, descriptor) =
                (name(u, 'k', index)?, KernelDescriptor::arbitrary_for(target, u)?);
            let (arguments, code_dwords) = (arguments(u)?, u.int_in_range(1..=16)?);
            object = object.kernel(&name, descriptor, &bytes(u, 4 * code_dwords)?, &arguments);
            names.push(name);
        }
        for index in 0..u.int_in_range(0..=8)? {
            let name = name(u, 'v', index)?;
            object = match u.int_in_range(0..=32)? {
                0 => object.pointer(&name, u.choose(&names)?),
                size => object.global(&name, &bytes(u, size)?),
            };
            names.push(name);
        }
        Ok(object)
    }
}

/// Its ending sets it apart from every other.
fn name(u: &mut Unstructured<'_>, kind: char, index: u8) -> Result<String> {
    let letters = (0..u.int_in_range(1..=12)?).map(|_| u.int_in_range(b'a'..=b'z').map(char::from));
    Ok(format!("{}_{kind}{index}", letters.collect::<Result<String>>()?))
}

fn bytes(u: &mut Unstructured<'_>, count: usize) -> Result<Vec<u8>> {
    (0..count).map(|_| u.arbitrary()).collect()
}

fn arguments(u: &mut Unstructured<'_>) -> Result<Vec<(ArgumentKind, u32)>> {
    let mut arguments = Vec::new();
    for _ in 0..u.int_in_range(0..=8)? {
        arguments.push(match u.int_in_range(0..=2)? {
            0 => (ArgumentKind::GlobalBuffer, 8),
            1 => (ArgumentKind::ByValue, u.int_in_range(1..=64)?),
            _ => (ArgumentKind::DynamicSharedPointer, 4),
        });
    }
    let chosen: u32 = u.arbitrary()?;
    let hidden = HIDDEN_KINDS.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 != 0);
    arguments.extend(hidden.map(|(_, &(kind, _, size))| (ArgumentKind::Hidden(kind), size.into())));
    Ok(arguments)
}
