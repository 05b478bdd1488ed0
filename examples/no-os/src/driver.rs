//! From a discovery table to a dispatch. What a driver would write to the card is printed.

#![forbid(unsafe_code)]

use core::fmt::{self, Write};

use kfd_abi::packet::StreamError;
use kfd_abi::{GpuAddr, UnsupportedTarget};
use kfd_kmd::discovery::{self, Discovery};
use kfd_kmd::doorbell::Doorbells;
use kfd_kmd::mqd::{self, ComputeQueue, Mqd, Ring};
use kfd_kmd::vm::{self, Attributes, ENTRIES, MemoryType, PageTables, TablePool};
use kfd_no_os::{Gpu, RUN, Window, prepare};
use kfd_regs::TypedRegister;
use zerocopy::IntoBytes;

kfd_regs::registers! {
    for GFX1013;
    GCVM_CONTEXT1_CNTL { ENABLE_CONTEXT, PAGE_TABLE_DEPTH, PAGE_TABLE_BLOCK_SIZE }
    GCVM_CONTEXT1_PAGE_TABLE_BASE_ADDR_LO32 {}
    GCVM_CONTEXT1_PAGE_TABLE_BASE_ADDR_HI32 {}
}

const VMID: u32 = 1;
const WINDOW_BYTES: usize = 32 << 10;
const RING_BYTES: u32 = 4 << 10;
const SCRATCH_BYTES: u64 = 2 << 20;

// In the queue's address space. The queue's own memory is its ring, its pointers and its
// end-of-pipe buffer, a page each.
const WINDOW: GpuAddr = GpuAddr::new(0x1000_0000);
const QUEUE: GpuAddr = GpuAddr::new(0x1001_0000);
const SCRATCH: GpuAddr = GpuAddr::new(0x2000_0000);
/// In VMID 0.
const DESCRIPTOR: GpuAddr = GpuAddr::new(0xF4_0011_0000);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) enum Error {
    Discovery(#[from] discovery::Error),
    Unsupported(#[from] UnsupportedTarget),
    Tables(#[from] vm::Error),
    Queue(#[from] mqd::Error),
    Job(#[from] kfd_no_os::Error),
    Decode(#[from] StreamError),
    Output(#[from] fmt::Error),
    Missing(&'static str),
}

pub(crate) fn run(out: &mut dyn Write) -> Result<(), Error> {
    let table = crate::card::discovery_table();
    let card = Discovery::parse(&table)?;
    let (target, shape) = (card.target()?, card.shape()?);
    writeln!(out, "{target}: {} compute units in {} engines", shape.compute_units, shape.engines)?;

    let mut pages = [[0; ENTRIES]; 4];
    let mut tables = PageTables::new(target, TablePool::new(&mut pages, 0x10_0000))?;
    let shared = Attributes::VRAM.with_memory_type(MemoryType::UC).with_executable(true);
    tables.map(WINDOW, 0x20_0000, WINDOW_BYTES as u64, shared)?;
    tables.map(QUEUE, 0x21_0000, 3 * kfd_kmd::PAGE_BYTES, shared)?;
    tables.map(SCRATCH, 0x40_0000, SCRATCH_BYTES, Attributes::VRAM)?;
    dump(out, "page tables", tables.memory().used().as_bytes())?;

    writeln!(out, "registers")?;
    let (root, format) = (tables.base_register(), tables.format());
    write(out, &card, GCVM_CONTEXT1_PAGE_TABLE_BASE_ADDR_LO32(root as u32))?;
    write(out, &card, GCVM_CONTEXT1_PAGE_TABLE_BASE_ADDR_HI32((root >> 32) as u32))?;
    let control = GCVM_CONTEXT1_CNTL(0)
        .with(GCVM_CONTEXT1_CNTL::ENABLE_CONTEXT, 1)
        .and_then(|it| it.with(GCVM_CONTEXT1_CNTL::PAGE_TABLE_DEPTH, format.page_table_depth()))
        .and_then(|it| {
            it.with(GCVM_CONTEXT1_CNTL::PAGE_TABLE_BLOCK_SIZE, format.page_table_block_size())
        });
    write(out, &card, control.ok_or(Error::Missing("the hub cannot walk such tables"))?)?;

    let doorbell =
        Doorbells::new(target)?.compute(0).ok_or(Error::Missing("there is no doorbell"))?;
    let [read, write, eop] = [0x1000, 0x1008, 0x2000].map(|offset| QUEUE.wrapping_add(offset));
    let ring = Ring::new(QUEUE, RING_BYTES, read, write, doorbell).with_vmid(VMID);
    let mqd = Mqd::compute(target, &ComputeQueue::new(ring, DESCRIPTOR, eop))?;
    dump(out, "queue descriptor", mqd.as_bytes())?;

    let gpu = Gpu { target, shape, scratch: SCRATCH, scratch_bytes: SCRATCH_BYTES };
    let (mut window, mut stream) = ([0; WINDOW_BYTES], [0; 128]);
    let job = prepare(
        &gpu,
        Window { bytes: &mut window, address: WINDOW },
        &[[7; RUN]; 100],
        &mut stream,
    )?;
    dump(out, "code, input and arguments", &window)?;
    dump(out, "ring", job.stream.as_bytes())?;
    for packet in kfd_pm4::Decoder::new(target, job.stream) {
        writeln!(out, "{}", packet?)?;
    }
    writeln!(
        out,
        "ring the doorbell at byte {:#x}, and wait for {}",
        doorbell.byte_offset(),
        job.fence
    )?;
    Ok(())
}

fn write<R: TypedRegister + fmt::Debug>(
    out: &mut dyn Write,
    card: &Discovery<'_>,
    value: R,
) -> Result<(), Error> {
    let address =
        card.block(R::LOCATION.block()).and_then(|it| R::LOCATION.dword_address_in(it.bases()));
    let address = address.ok_or(Error::Missing("the discovery table lacks a segment's base"))?;
    Ok(writeln!(out, "  {:06x}  {value:x?}", 4 * address)?)
}

/// Every dword, as `od` shows them: a star stands for rows that repeat the one before.
fn dump(out: &mut dyn Write, title: &str, bytes: &[u8]) -> fmt::Result {
    const ROW: usize = 32;
    writeln!(out, "{title}, {} bytes", bytes.len())?;
    let (mut last, mut is_starred) = (None, false);
    for (at, row) in bytes.chunks(ROW).enumerate() {
        let repeats = last.replace(row) == Some(row);
        if !repeats {
            write!(out, "  {:06x} ", at * ROW)?;
            row.as_chunks()
                .0
                .iter()
                .try_for_each(|&it| write!(out, " {:08x}", u32::from_le_bytes(it)))?;
            writeln!(out)?;
        } else if !is_starred {
            writeln!(out, "  *")?;
        }
        is_starred = repeats;
    }
    Ok(())
}
