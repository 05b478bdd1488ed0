//! Sound streams from our own encoders, which between them have every kind of packet.

use std::error::Error;
use std::sync::LazyLock;

use kfd_abi::packet::{AtomicOp, Compare, Cursor, Encode};
use kfd_abi::{GpuAddr, Target};
use kfd_elf_loader::{ArgumentValue, CodeObject, DeviceIsa, HiddenValues, Kernel, select_first};
use kfd_hal::QueueKind;
use kfd_pm4::layout::copy_data::{CountSel, SrcSel};
use kfd_pm4::sequence::{Acquire, Stale};
use {kfd_aql as aql, kfd_pm4 as pm4, kfd_sdma as sdma};

use crate::files::COVERING_BUNDLE;
use crate::kernels::{Addresses, write_dispatch};

/// One of each family whose packets or dispatch rules differ.
pub const TARGETS: [Target; 8] = [
    Target::GFX900,
    Target::GFX90A,
    Target::GFX942,
    Target::GFX1013,
    Target::GFX1030,
    Target::GFX1100,
    Target::GFX1151,
    Target::GFX1201,
];

// What a stream can reach, by GPU address. From `DATA` on, each borders on the next.
pub const IMAGE: GpuAddr = GpuAddr::new(0x10_0000);
/// A copy of the stream, for indirect buffers.
pub const ECHO: GpuAddr = GpuAddr::new(0x20_0000);
pub const DATA: GpuAddr = GpuAddr::new(0x30_0000);
pub const VRAM: GpuAddr = GpuAddr::new(0x30_1000);
pub const READ_ONLY: GpuAddr = GpuAddr::new(0x30_2000);

/// A zero word in `DATA`, after the kernel's arguments.
const WORD: GpuAddr = DATA.wrapping_add(0x800);
/// The last bytes that may be written, so that a small change crosses into a canary.
const EDGE: GpuAddr = VRAM.wrapping_add(0xfc0);

/// The kernel that streams can dispatch.
pub struct Saxpy {
    kernel: Kernel<'static>,
    pub image: Vec<u8>,
    pub kernarg: Vec<u8>,
}

impl Saxpy {
    fn new(target: Target) -> Self {
        let file = select_first(COVERING_BUNDLE, &DeviceIsa::new(target)).unwrap();
        let object = CodeObject::parse(file.into_owned().leak()).unwrap();
        let mut image = vec![0; object.image_bytes()];
        object.load(&mut image, IMAGE).unwrap();
        let kernel = object.kernel("saxpy").unwrap().unwrap();
        let (a, n) = (2.0_f32.to_le_bytes(), 100_u32.to_le_bytes());
        let [y, x] = [VRAM, READ_ONLY].map(ArgumentValue::Address);
        let values = [y, x, ArgumentValue::Bytes(&a), ArgumentValue::Bytes(&n)];
        let mut kernarg = vec![0; kernel.kernarg_bytes() as usize];
        kernel.write_arguments(&mut kernarg, &values).unwrap();
        let hidden = HiddenValues::new([2, 1, 1], [64, 1, 1]);
        kernel.hidden_layout().fill(&mut kernarg, &hidden).unwrap();
        Self { kernel, image, kernarg }
    }
}

pub fn saxpy(target: Target) -> &'static Saxpy {
    static ALL: LazyLock<[Saxpy; TARGETS.len()]> = LazyLock::new(|| TARGETS.map(Saxpy::new));
    &ALL[TARGETS.iter().position(|&known| known == target).unwrap()]
}

type Written = Result<(), Box<dyn Error>>;

/// `target` is one of [`TARGETS`].
pub fn all(target: Target) -> Vec<(QueueKind, Vec<u32>)> {
    let stream = |engine, write: fn(Target, &mut Cursor<'_>) -> Written| {
        let mut buffer = [0; 256];
        let mut out = Cursor::new(&mut buffer);
        write(target, &mut out).unwrap();
        (engine, out.written().to_vec())
    };
    vec![
        stream(QueueKind::Compute, dispatch),
        stream(QueueKind::Compute, pm4_data),
        stream(QueueKind::Compute, pm4_flow),
        stream(QueueKind::Sdma, sdma_data),
        stream(QueueKind::Sdma, sdma_signals),
        stream(QueueKind::ComputeAql, aql_packets),
    ]
}

fn dispatch(target: Target, out: &mut Cursor<'_>) -> Written {
    Acquire::new(target, Stale::Code)?.write(out)?;
    let addresses = Addresses { kernarg: DATA, scratch: VRAM, scratch_bytes: 0 };
    write_dispatch(target, &saxpy(target).kernel, IMAGE, addresses, out)?;
    out.push(target, &pm4::EventWrite::CS_PARTIAL_FLUSH)?;
    Ok(pm4::sequence::Fence::new(target, WORD)?.write(out, 1)?)
}

fn pm4_data(target: Target, out: &mut Cursor<'_>) -> Written {
    out.push(target, &pm4::WriteData::new(EDGE, &[1, 2]))?;
    out.push(
        target,
        &pm4::CopyData::new(WORD, SrcSel::TC_L2, EDGE.get(), CountSel::BITS_32_OF_DATA),
    )?;
    out.push(target, &pm4::AtomicMem::add(EDGE, 1))?;
    out.push(target, &pm4::DmaData::fill(EDGE, 7, 64)?)?;
    out.push(target, &pm4::DmaData::copy(EDGE, READ_ONLY, 64)?)?;
    Ok(pm4::sequence::WakeUp::new(target, WORD, 1)?.write(out)?)
}

fn pm4_flow(target: Target, out: &mut Cursor<'_>) -> Written {
    out.push(target, &pm4::CondWrite::new(WORD, Compare::NOT_EQUAL, 0, EDGE, 1))?;
    out.push(target, &pm4::IndirectBuffer::new(ECHO, out.position() as u32)?)?;
    out.push(target, &pm4::WaitRegMem::new(target, WORD, Compare::EQUAL, 0)?)?;
    out.push(target, &pm4::CondExec::new(WORD, 2)?)?;
    Ok(out.push(target, &pm4::Nop { body: &[0] })?)
}

fn sdma_data(target: Target, out: &mut Cursor<'_>) -> Written {
    sdma::sequence::acquire(target, out)?;
    out.push(target, &sdma::CopyLinear::new(EDGE, READ_ONLY, 64))?;
    out.push(target, &sdma::WriteLinear::new(EDGE, &[1, 2]))?;
    out.push(target, &sdma::ConstantFill::of_dwords(EDGE, 7, 64))?;
    Ok(sdma::sequence::release(target, out)?)
}

fn sdma_signals(target: Target, out: &mut Cursor<'_>) -> Written {
    out.push(target, &sdma::PollRegMem::new(WORD, Compare::EQUAL, 0))?;
    out.push(target, &sdma::Atomic::new(AtomicOp::ADD_RTN_64, EDGE, 1))?;
    out.push(target, &sdma::Timestamp::new(EDGE))?;
    Ok(sdma::sequence::WakeUp::new(target, WORD, 1)?.write(out)?)
}

/// The PM4 that the vendor packet runs is the body of the empty slot, which the queue waits at.
fn aql_packets(target: Target, out: &mut Cursor<'_>) -> Written {
    let header = aql::Header::ordered(aql::Scope::System, aql::Scope::System);
    let descriptor = IMAGE.wrapping_add(saxpy(target).kernel.descriptor_offset());
    let mut dispatch = aql::Dispatch::new(header, descriptor, DATA, [100, 1, 1], [64, 1, 1]);
    dispatch.completion = WORD;
    out.push(target, &aql::Barrier::any(header, [WORD; 5]))?;
    out.push(target, &dispatch)?;
    out.push(target, &aql::BarrierValue::new(header, WORD, aql::Condition::LESS, 0))?;

    let mut slot = [aql::INVALID_HEADER; aql::PACKET_DWORDS];
    let (write, mut body) = (pm4::WriteData::new(EDGE, &[1, 2]), Cursor::new(&mut slot[1..]));
    body.push(target, &pm4::PredExec::new(1, write.dwords() as u32)?)?;
    body.push(target, &write)?;
    let address = ECHO.wrapping_add(4 * (out.position() + aql::PACKET_DWORDS + 1) as u64);
    out.push(target, &aql::Pm4Buffer::new(header, address, body.position() as u32)?)?;
    Ok(out.push(target, &aql::Other { dwords: &slot })?)
}

/// The whole dwords in `bytes`.
pub fn dwords(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}
