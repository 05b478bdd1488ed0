//! Plays a hostile device from a string of bytes, for fuzzers.
//!
//! The input is a list of steps, so that short inputs reach deep into the calls. Files are kept in
//! memory, and there is no shell. A broken property panics.

mod rocm;

use alloc::{collections::BTreeSet, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::fs::{FileSystem, MemFs, OpenOptions};
use crate::gcc::{self, mailbox, output};
use crate::printf::{Format, Packing};
use crate::rpc::{DeviceHeap, HEAP_ALIGNMENT, Layout, Protocol, Server};
use crate::{Host, Status, memory};

const FILE_LIMIT: u64 = 64 << 10;
const DATA_LIMIT: usize = 64 << 10;
const GUARD: u32 = 0xa5a5_a5a5;

/// Feeds `input` to one of the servers or to printf, as its first byte says.
pub fn drive(input: &[u8]) {
    let mut input = Input(input);
    match input.byte() % 6 {
        0 => drive_printf(input),
        1 => with_host(gcc::BLOCK_DWORDS, |block, host| drive_gcc(input, block, host)),
        4 => rocm::drive_calls(input),
        5 => rocm::drive_buffer(input),
        choice => {
            let protocol = if choice == 2 { Protocol::Llvm22 } else { Protocol::Doorbell };
            let layout = Layout::new(protocol, 2, 4).expect("a small layout is valid");
            with_host(layout.dwords(), |block, host| drive_rpc(input, layout, block, host));
        }
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// Mostly a small number, as handles and lengths are.
    fn word(&mut self) -> u64 {
        match self.byte() {
            small @ ..0xf0 => u64::from(small % 80),
            0xf0..0xf8 => self.byte() as i8 as u64,
            _ => u64::from_le_bytes(core::array::from_fn(|_| self.byte())),
        }
    }

    fn text(&mut self, longest: usize) -> &'a [u8] {
        let length = usize::from(self.byte()) % (longest + 1);
        self.0.split_off(..length.min(self.0.len())).unwrap_or_default()
    }
}

/// Runs `play`, then checks that nothing past the block was written and the file limit held.
fn with_host(words: usize, play: impl FnOnce(&[AtomicU32], Host)) {
    let mut files = MemFs::new(FILE_LIMIT);
    files.insert(b"0", b"one line\nand another").expect("the file fits");
    let mut open = |path, mode| {
        let options = OpenOptions::from_mode(mode).expect("the mode is valid");
        files.open(path, options).expect("the file fits")
    };
    let (stdin, stdout, stderr) = (open(b"0", b"r"), open(b"1", b"w"), open(b"2", b"w"));
    let block: Vec<_> = (0..words + 16).map(|_| AtomicU32::new(GUARD)).collect();
    play(&block, Host::new(files.clone()).with_stdio(stdin, stdout, stderr));
    assert!(block[words..].iter().all(|word| word.load(Relaxed) == GUARD));
    assert!(files.used_bytes() <= FILE_LIMIT);
}

#[derive(Default)]
struct CheckedHeap {
    live: BTreeSet<u64>,
    blocks: u64,
}

impl DeviceHeap for CheckedHeap {
    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        assert_ne!(bytes, 0);
        self.blocks += 1;
        let address = self.blocks * HEAP_ALIGNMENT;
        (bytes <= HEAP_ALIGNMENT && self.live.insert(address)).then_some(address)
    }

    fn free(&mut self, address: u64) {
        assert!(self.live.remove(&address), "{address:#x} is not allocated");
    }
}

fn drive_rpc(mut input: Input<'_>, layout: Layout, block: &[AtomicU32], host: Host) {
    let mut server = Server::new(layout, block, host).expect("the block is large enough");
    server.set_heap(CheckedHeap::default());
    server.set_data_limit(DATA_LIMIT);
    for port in 0..2 {
        memory::write_u64(&block[layout.header(port)..], 1);
        block[layout.header(port) + 2].store(0x6300_0000, Relaxed);
    }
    while !input.0.is_empty() {
        let step = usize::from(input.byte());
        let (port, lane) = (step >> 7, (step >> 3 & 15).saturating_sub(12));
        let header = &block[layout.header(port)..];
        let packet = &block[layout.packets(port)][16 * lane..][..16];
        match step % 8 {
            0 => {
                let number = u32::from(input.byte() % 33);
                let number = if number < 30 { number } else { 0x8000 + number - 30 };
                header[2].store(0x6300_0000 + number, Relaxed);
            }
            1 => memory::write_u64(header, input.word() % 15 + 1),
            2 | 3 => (0..3).for_each(|at| memory::write_u64(&packet[2 * at..], input.word())),
            4 | 5 => {
                let text = input.text(56);
                memory::write_u64(packet, text.len() as u64);
                memory::write_bytes(&packet[2..], text);
            }
            6 => memory::write_bytes(packet, input.text(64)),
            _ if step == 0xff => {
                let at = input.word() as usize % layout.dwords();
                block[at].store(input.word() as u32, Relaxed);
            }
            _ => {}
        }
        if step % 8 >= 2 {
            block[layout.client_flag(port)].fetch_xor(1, Relaxed);
        }
        let status = server.poll();
        if !matches!(status, Ok(Status::Idle | Status::Busy)) {
            assert_eq!(server.poll(), status, "an end is final");
            return;
        }
    }
    // With the device silent, each port has at most one turn left to end.
    _ = server.poll();
    assert_ne!(server.poll(), Ok(Status::Busy), "the server spins by itself");
}

fn drive_gcc(mut input: Input<'_>, block: &[AtomicU32], host: Host) {
    let mut server = gcc::Server::new(block, host).expect("the block is large enough");
    let mailbox = &block[gcc::mailbox_address(0) as usize / 4..];
    while !input.0.is_empty() {
        match input.byte() % 20 {
            0 => block[output::RESERVED].store(input.word() as u32, Relaxed),
            1 => {
                let slot = output::FIRST_SLOT + usize::from(input.byte()) * output::SLOT_WORDS;
                memory::write_bytes(&block[slot..], input.text(255));
                block[slot + output::KIND].store(u32::from(input.byte() % 5), Relaxed);
            }
            2 => _ = server.finish_kernel(),
            3 => mailbox[mailbox::LENGTH].store(input.word() as u32, Relaxed),
            call => {
                for at in 0..3 {
                    memory::write_u64(&mailbox[mailbox::ARGUMENTS + 2 * at..], input.word());
                }
                // No small number has the flag that creates a file.
                let create = u32::from(call == 5) << 9;
                mailbox[mailbox::ARGUMENTS].fetch_or(create, Relaxed);
                if let text @ [_, ..] = input.text(15) {
                    mailbox[mailbox::LENGTH].store(text.len() as u32, Relaxed);
                    memory::write_bytes(&mailbox[mailbox::DATA..], text);
                }
                mailbox[mailbox::CALL].store(u32::from(call - 4), Relaxed);
                mailbox[mailbox::REQUESTS].fetch_add(1, Relaxed);
            }
        }
        _ = server.poll();
    }
}

fn drive_printf(mut input: Input<'_>) {
    let packing = if input.byte() & 1 == 0 { Packing::Packed } else { Packing::Aligned };
    let format = Format::parse(input.text(255), packing);
    let strings = alloc::vec!["text"; format.string_addresses(input.0).len()];
    if let Some(text) = format.render(input.0, &strings, DATA_LIMIT) {
        assert!(text.len() <= DATA_LIMIT);
        let used = &input.0[..format.argument_bytes().min(input.0.len())];
        assert_eq!(format.render(used, &strings, text.len()), Some(text), "it read too far");
    }
}

#[test]
fn random_devices_break_no_property() {
    const FORMAT_LIKE: &[u8] = b"%%%%*.$019-+# lhvwsdxfgeacpn/wr+";
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut byte = |_| match random.bool() {
            true => random.u8(..),
            false => FORMAT_LIKE[random.usize(..FORMAT_LIKE.len())],
        };
        drive(&(0..400).map(&mut byte).collect::<Vec<_>>());
    }
}
