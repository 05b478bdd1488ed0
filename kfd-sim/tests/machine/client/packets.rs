//! Packets as numbers, from Linux's `soc15d.h`, `nvd.h` and `navi10_sdma_pkt_open.h`.

use super::Client;

pub(crate) const SCALAR: u32 = 1;
pub(crate) const VECTOR: u32 = 2;
pub(crate) const INSTRUCTIONS: u32 = 4;
pub(crate) const L2: u32 = 8;
pub(crate) const ALL_CACHES: u32 = 15;

pub(crate) const EQUAL: u32 = 3;

pub(crate) fn lo(value: u64) -> u32 {
    value as u32
}

pub(crate) fn hi(value: u64) -> u32 {
    (value >> 32) as u32
}

pub(crate) fn pm4(opcode: u32, body: &[u32]) -> Vec<u32> {
    [&[3 << 30 | (body.len() as u32 - 1) << 16 | opcode << 8 | 2], body].concat()
}

pub(crate) fn acquire(client: &Client, caches: u32) -> Vec<u32> {
    let bits = |table: [u32; 4]| {
        (0..4).filter(|cache| caches >> cache & 1 != 0).map(|cache| table[cache]).sum()
    };
    match client.is_gfx9() {
        true => {
            pm4(0x58, &[bits([1 << 27, 1 << 22, 1 << 29, 1 << 23 | 1 << 18]), !0, 0xff, 0, 0, 10])
        }
        false => pm4(0x58, &[0, !0, 0xff, 0, 0, 10, bits([1 << 7, 3 << 8, 1, 3 << 14])]),
    }
}

/// Writes 64 bits at the end of the pipe, and interrupts if there is an `event`.
pub(crate) fn release(
    client: &Client,
    write_back: bool,
    address: u64,
    value: u64,
    event: Option<u32>,
) -> Vec<u32> {
    let caches = if client.is_gfx9() { 1 << 15 | 1 << 19 } else { 1 << 21 | 1 << 22 }
        * u32::from(write_back);
    let select = 2 << 29 | if event.is_some() { 2 << 24 } else { 0 };
    pm4(
        0x49,
        &[
            0x514 | caches,
            select,
            lo(address),
            hi(address),
            lo(value),
            hi(value),
            event.unwrap_or(0),
        ],
    )
}

pub(crate) fn wait(address: u64, function: u32, reference: u32) -> Vec<u32> {
    pm4(0x3c, &[1 << 4 | function, lo(address), hi(address), reference, !0, 4])
}

pub(crate) fn partial_flush() -> Vec<u32> {
    pm4(0x46, &[0x407])
}

pub(crate) fn hdp_flush(mask: u32) -> Vec<u32> {
    pm4(0x3c, &[1 << 6 | EQUAL, 0xe26, 0xe27, mask, mask, 4])
}

pub(crate) fn write_data(address: u64, value: u32) -> Vec<u32> {
    pm4(0x37, &[5 << 8 | 1 << 20, lo(address), hi(address), value])
}

pub(crate) fn dma_copy(to: u64, from: u64, bytes: u32) -> Vec<u32> {
    pm4(0x50, &[3 << 29 | 3 << 20, lo(from), hi(from), lo(to), hi(to), bytes])
}

pub(crate) fn dma_fill(to: u64, value: u32, bytes: u32) -> Vec<u32> {
    pm4(0x50, &[2 << 29 | 3 << 20, value, 0, lo(to), hi(to), bytes])
}

/// `control` is the operation, and the command from bit 8.
pub(crate) fn atomic(control: u32, address: u64, operand: u64, expected: u64) -> Vec<u32> {
    pm4(
        0x1e,
        &[
            control,
            lo(address),
            hi(address),
            lo(operand),
            hi(operand),
            lo(expected),
            hi(expected),
            0,
        ],
    )
}

pub(crate) fn indirect(address: u64, dwords: usize) -> Vec<u32> {
    pm4(0x3f, &[lo(address), hi(address), dwords as u32 | 1 << 23])
}

pub(crate) fn sdma_copy(to: u64, from: u64, bytes: u32) -> Vec<u32> {
    vec![1, bytes - 1, 0, lo(from), hi(from), lo(to), hi(to)]
}

pub(crate) fn sdma_fill(to: u64, value: u32, count: u32) -> Vec<u32> {
    vec![11 | 2 << 30, lo(to), hi(to), value, count]
}

pub(crate) fn sdma_write(to: u64, value: u32) -> Vec<u32> {
    vec![2, lo(to), hi(to), 0, value]
}

pub(crate) fn sdma_fence(address: u64, value: u32) -> Vec<u32> {
    vec![5, lo(address), hi(address), value]
}

pub(crate) fn sdma_poll(address: u64, value: u32) -> Vec<u32> {
    vec![8 | 1 << 31 | EQUAL << 28, lo(address), hi(address), value, !0, 0xfff << 16 | 4]
}

pub(crate) fn sdma_add(address: u64, operand: u64) -> Vec<u32> {
    vec![10 | 0x2f << 25, lo(address), hi(address), lo(operand), hi(operand), 0, 0, 0]
}
