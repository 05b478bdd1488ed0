//! What `ArbitraryFor` makes is valid, so the loader and the encoders must take all of it.

#![no_main]

use arbitrary::{Result, Unstructured};
use kfd_abi::packet::{Decode, Decoder, Encode};
use kfd_abi::{ArbitraryFor, Target};
use kfd_elf_loader::{CodeObject, DeviceIsa, ObjectBuilder, select_first};
use kfd_fuzz::files::{BASE, load_at};
use kfd_fuzz::kernels;
use kfd_pm4::dispatch::{Limits, Program};

kfd_fuzz::target!(run, seeds);

/// The first byte picks what is made.
fn seeds() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..12)
        .map(|kind| [kind].into_iter().chain((0..200).map(|_| random.u8(..))).collect())
        .collect()
}

fn run(input: &[u8]) {
    check(&mut Unstructured::new(input)).expect("any input makes a value");
}

fn check(u: &mut Unstructured<'_>) -> Result<()> {
    let (kind, target): (u8, Target) = u.arbitrary()?;
    match kind % 4 {
        0 => check_stream::<kfd_pm4::Packet>(
            target,
            &kfd_pm4::Stream::arbitrary_for(target, u)?.dwords,
        ),
        1 => check_stream::<kfd_sdma::Packet>(
            target,
            &kfd_sdma::Stream::arbitrary_for(target, u)?.dwords,
        ),
        2 => check_stream::<kfd_aql::Packet>(
            target,
            &kfd_aql::Stream::arbitrary_for(target, u)?.dwords,
        ),
        _ => check_object(target, u)?,
    }
    Ok(())
}

fn check_stream<'a, P: Decode<'a> + Encode>(target: Target, stream: &'a [u32]) {
    Decoder::<P>::new(target, stream).for_each(|it| it.unwrap().packet.check(target).unwrap());
}

fn check_object(target: Target, u: &mut Unstructured<'_>) -> Result<()> {
    let file = ObjectBuilder::arbitrary_for(target, u)?.build().unwrap();
    select_first(&file, &DeviceIsa::new(target)).unwrap();
    load_at(&file, BASE).unwrap();
    let object = CodeObject::parse(&file).unwrap();
    kernels::check_all(&object);
    for kernel in object.kernels().map(|kernel| kernel.unwrap()) {
        let address = BASE.wrapping_add(kernel.descriptor_offset());
        let program =
            Program::new(target, kernel.descriptor(), address, Limits::default()).unwrap();
        program.geometry(&program.arbitrary_shape(u)?).unwrap();
    }
    Ok(())
}
