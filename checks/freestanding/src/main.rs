//! Encodes an upload and a dispatch, decodes them again and prints them.
//!
//! `.ci/steps/40-packets` builds this with `--cfg freestanding`, as a static program with no `std`,
//! libc or allocator: the link fails if a packet crate needs any of them. Otherwise it is an
//! ordinary program, so that it builds along with the workspace.

#![cfg_attr(freestanding, no_std, no_main)]

#[cfg(freestanding)]
mod bare;

use core::fmt::{self, Write};

use kfd_abi::packet::{Cursor, Decode, Decoder, Describe, EncodeError, Full, StreamError};
use kfd_abi::{GpuAddr, KernelDescriptor, Target};
use kfd_pm4::dispatch::{Bindings, DispatchError, LaunchShape, Limits, Program};
use kfd_pm4::scratch::ScratchLayout;
use kfd_pm4::sequence::{Acquire, Fence, Stale};

const TARGET: Target = Target::GFX1100;
const STAGING: GpuAddr = GpuAddr::new(0x1000_0000);
const DATA: GpuAddr = GpuAddr::new(0x2000_0000);
const DESCRIPTOR: GpuAddr = GpuAddr::new(0x3000_0000);
const ARGUMENTS: GpuAddr = GpuAddr::new(0x4000_0000);
const FENCE: GpuAddr = GpuAddr::new(0x5000_0000);

/// With no allocator there is no `Box<dyn Error>`.
macro_rules! failure {
    ($($variant:ident($error:ty)),*) => {
        enum Failure { $($variant($error)),* }

        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::$variant(error)
            }
        })*

        impl fmt::Debug for Failure {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self { $(Self::$variant(error) => write!(f, "{error}")),* }
            }
        }
    };
}

failure!(
    Full(Full),
    Encode(EncodeError),
    Dispatch(DispatchError),
    Decode(StreamError),
    Print(fmt::Error)
);

fn upload(out: &mut Cursor<'_>) -> Result<(), Failure> {
    use kfd_sdma::sequence;
    sequence::acquire(TARGET, out)?;
    sequence::Transfer::copy(TARGET, DATA, STAGING, 1 << 20)?.write(out)?;
    sequence::release(TARGET, out)?;
    Ok(sequence::Fence::new32(TARGET, FENCE)?.write(out, 1)?)
}

fn dispatch(out: &mut Cursor<'_>) -> Result<(), Failure> {
    // A kernel with waves of 32 lanes, which wants its arguments and its workgroup's id.
    let descriptor = KernelDescriptor {
        kernel_code_entry_byte_offset: 0x1000,
        compute_pgm_rsrc2: 0x84,
        kernel_code_properties: 0x408,
        ..Default::default()
    };
    let program = Program::new(TARGET, &descriptor, DESCRIPTOR, Limits::default())?;
    let geometry = program.geometry(&LaunchShape::new([1024, 1, 1], [256, 1, 1]))?;
    out.push(TARGET, &kfd_pm4::WaitRegMem::new(TARGET, FENCE, kfd_pm4::Compare::EQUAL, 1)?)?;
    Acquire::new(TARGET, Stale::Code)?.write(out)?;
    program.write_setup(out, &geometry, &ScratchLayout::NONE)?;
    program.write_launch(out, &geometry, &Bindings::new(ARGUMENTS))?;
    Ok(Fence::new(TARGET, FENCE)?.write(out, 2)?)
}

fn print<'a, P: Decode<'a> + Describe>(
    text: &mut impl Write,
    stream: &'a [u32],
) -> Result<(), Failure> {
    Decoder::<P>::new(TARGET, stream).try_for_each(|packet| Ok(writeln!(text, "{}", packet?)?))
}

fn run(text: &mut impl Write) -> Result<(), Failure> {
    let mut ring = [0; 128];
    let mut out = Cursor::new(&mut ring);
    upload(&mut out)?;
    print::<kfd_sdma::Packet>(text, out.written())?;

    let mut out = Cursor::new(&mut ring);
    dispatch(&mut out)?;
    print::<kfd_pm4::Packet>(text, out.written())?;

    let (mut out, header) = (Cursor::new(&mut ring), kfd_aql::Header::default());
    out.push(
        TARGET,
        &kfd_aql::Dispatch::new(header, DESCRIPTOR, ARGUMENTS, [1000, 1, 1], [256, 1, 1]),
    )?;
    print::<kfd_aql::Packet>(text, out.written())
}

#[cfg(not(freestanding))]
fn main() -> Result<(), Failure> {
    let mut text = String::new();
    run(&mut text)?;
    print!("{text}");
    Ok(())
}
