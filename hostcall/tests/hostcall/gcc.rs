//! GCC's output block, at the byte offsets of newlib's `struct output`. Real programs, and the
//! shim, are tested with the `kfd run` command.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use kfd_hostcall::fs::{Errno, MemFs};
use kfd_hostcall::{Error, Exit, Status, gcc};

use crate::device::{recorded_host, text_of};

const CONSUMED: usize = 270_344 / 4;

struct Program {
    block: &'static [AtomicU32],
    server: gcc::Server<'static>,
    files: MemFs,
}

impl Program {
    fn new() -> Self {
        let block = &*(0..gcc::BLOCK_DWORDS).map(|_| AtomicU32::new(!0)).collect::<Vec<_>>().leak();
        let files = MemFs::new(1 << 20);
        Self { block, server: gcc::Server::new(block, recorded_host(&files)).unwrap(), files }
    }

    fn reserve(&self) -> usize {
        self.block[1].fetch_add(1, SeqCst) as usize
    }

    fn print(&self, kind: u32, text: &[u8], value: &[u8]) {
        let mut slot = [0; 264];
        slot[0] = 1;
        slot[4..][..text.len()].copy_from_slice(text);
        slot[132..136].copy_from_slice(&kind.to_le_bytes());
        slot[136..][..value.len()].copy_from_slice(value);
        let words = &self.block[(8 + self.reserve() % 1024 * 264) / 4..];
        for (word, bytes) in words.iter().zip(slot.as_chunks().0) {
            word.store(u32::from_le_bytes(*bytes), SeqCst);
        }
    }

    fn output(&self) -> String {
        text_of(&self.files, "stdout")
    }
}

#[test]
fn each_kind_of_slot_prints_as_under_gcn_run() {
    let mut program = Program::new();
    program.print(0, b"int ", &(-5i64).to_le_bytes());
    program.print(1, b"double ", &2.5f64.to_le_bytes());
    program.print(2, b"two ", b"texts");
    program.print(3, &[b'a'; 128], &[b'b'; 128]);
    assert_eq!(
        [program.server.poll(), program.server.poll()],
        [Ok(Status::Busy), Ok(Status::Idle)]
    );
    let raw = "a".repeat(128) + &"b".repeat(128);
    assert_eq!(program.output(), format!("int -5\ndouble 2.500000\ntwo texts\n{raw}"));
}

#[test]
fn the_ring_goes_round_and_tells_the_device_how_far() {
    let mut program = Program::new();
    for number in 0..3000 {
        program.print(0, b"", &i64::to_le_bytes(number));
        if number % 1024 == 1023 || number == 2999 {
            program.server.poll().unwrap();
            assert_eq!(program.block[CONSUMED].load(SeqCst), number as u32 + 1);
        }
    }
    assert!(program.output().lines().eq((0..3000).map(|number| number.to_string())));
}

#[test]
fn a_slot_that_newlib_reserves_and_never_fills_does_not_stop_the_output() {
    let mut program = Program::new();
    program.reserve();
    assert_eq!(program.server.poll(), Ok(Status::Idle), "it may yet be filled");
    program.print(3, b"after", b"");
    program.reserve();
    program.server.poll().unwrap();
    assert_eq!((program.output().as_str(), program.block[CONSUMED].load(SeqCst)), ("after", 2));
    program.server.finish_kernel().unwrap();
    assert_eq!((program.output().as_str(), program.block[CONSUMED].load(SeqCst)), ("after", 3));
}

#[test]
fn text_before_a_corrupt_slot_is_kept() {
    let mut program = Program::new();
    program.print(3, b"good", b"");
    program.print(9, b"bad", b"");
    assert!(matches!(
        program.server.poll(),
        Err(Error::CorruptOutput { what: "a slot's type", value: 9, .. })
    ));
    assert_eq!(program.output(), "good");
}

#[test]
fn the_result_word_tells_return_exit_and_abort_apart() {
    let program = Program::new();
    assert_eq!(program.server.result(), Err(Error::NoResult));
    let status = Exit::Status;
    let cases =
        [(3, status(3)), (!0, status(255)), (0xffff_0086, status(134)), (0xffff_0686, Exit::Abort)];
    for (word, exit) in cases {
        program.block[0].store(word, SeqCst);
        assert_eq!(program.server.result(), Ok(exit));
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let mut program = Program::new();
    let room = (1 << 20) - program.files.used_bytes() as usize;
    program.files.insert(b"filler", &vec![0; room - 512 - 3]).unwrap();
    program.print(3, b"too long", b"");
    assert_eq!(program.server.poll(), Err(Error::OutputLost(Errno::ENOSPC)));
    assert_eq!(program.output(), "too");
}
