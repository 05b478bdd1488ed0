//! A hostile kernel against ROCm's host-call buffer and printf buffer.

use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::{GUARD, Input};
use crate::rocm::{Formats, Handler, OutputStream, PrintfBuffer, Server};
use crate::{Status, memory};

const PACKETS: usize = 3;
const READY_STACK: usize = 4;

/// Keeps the addresses of its live blocks.
struct Heap(Vec<u64>);

impl Handler for Heap {
    fn print(&mut self, _: OutputStream, _: &[u8]) {}

    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        assert_ne!(bytes, 0);
        self.0.push(bytes);
        Some(bytes)
    }

    fn free(&mut self, address: u64) -> bool {
        self.0.iter().position(|&it| it == address).map(|at| self.0.swap_remove(at)).is_some()
    }
}

pub(super) fn drive_calls(mut input: Input<'_>) {
    let (mut server, mut heap) = (Server::new(PACKETS as u32), Heap(Vec::new()));
    let words = server.words();
    let block: Vec<_> = (0..words + 16).map(|_| AtomicU64::new(GUARD.into())).collect();
    server.prepare(&block, 0x1000, 0x40).expect("the block is large enough");
    while !input.0.is_empty() {
        let step = usize::from(input.byte());
        let packet = step / 8 % PACKETS;
        let (header, lane) = (&block[server.header(packet)..], &block[server.payload(packet)..]);
        let service = match step % 8 {
            // A piece of a message: its flags and id, the stream if it is the first, and text.
            0..5 => {
                let (flags, id) = (u64::from(input.byte()), input.word() % 4);
                lane[0].store(id << 8 | flags | 7 << 5, Relaxed);
                lane[1].store(flags >> 2 & 1, Relaxed);
                let mut text = input.text(56).iter().copied().chain(core::iter::repeat(0));
                for word in &lane[1 + (flags & 1) as usize..8] {
                    let bytes = core::array::from_fn(|_| text.next().unwrap_or(0));
                    word.store(u64::from_le_bytes(bytes), Relaxed);
                }
                2
            }
            5 => {
                lane[..2].iter().for_each(|word| word.store(input.word(), Relaxed));
                3
            }
            _ => input.word(),
        };
        header[0].store(0, Relaxed);
        header[1].store(1, Relaxed);
        header[2].store(service | 1 << 32, Relaxed);
        block[READY_STACK].store(packet as u64 + 4, Relaxed);
        let is_corrupt = step % 8 == 7;
        if is_corrupt {
            block[input.word() as usize % server.payload(0)].store(input.word(), Relaxed);
        }
        if server.poll(&block, &mut heap).is_ok() && !is_corrupt {
            assert_eq!(header[2].load(Relaxed) >> 32 & 1, 0, "the wave was not answered");
        }
        assert_eq!(server.poll(&block, &mut heap), Ok(Status::Idle), "it spins by itself");
    }
    assert!(block[words..].iter().all(|word| word.load(Relaxed) == GUARD.into()));
}

pub(super) fn drive_buffer(mut input: Input<'_>) {
    let (mut formats, choice, sizes) = (Formats::default(), input.byte(), [input.word(), 4, 16]);
    let (prefix, head) = match choice % 3 {
        0 => (format!("1:3:{}:{}:{}:", sizes[0], sizes[1], sizes[2]), 1),
        1 => ("0:0:0,".into(), u32::from(choice)),
        _ => Default::default(),
    };
    _ = formats.add(&[prefix.as_bytes(), input.text(63)].concat());
    let block: Vec<_> = (0..80).map(|_| AtomicU32::new(GUARD)).collect();
    let buffer = PrintfBuffer::new(&block[..64]).expect("the block is large enough");
    block[0].store(input.byte().into(), Relaxed);
    memory::write_bytes(&block[2..64], &[&head.to_le_bytes(), &[0; 8][..], input.0].concat());
    _ = buffer.drain(&formats, &mut |_, _| {});
    assert_eq!(buffer.drain(&formats, &mut |_, _| panic!("it prints twice")), Ok(()));
    assert!(block[64..].iter().all(|word| word.load(Relaxed) == GUARD));
}
