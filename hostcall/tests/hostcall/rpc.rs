//! Many waves and lanes, embedders' opcodes, and a device that misbehaves.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use kfd_hostcall::fs::{Errno, File, MemFs, SeekFrom, Stat};
use kfd_hostcall::rpc::{DeviceHeap, Layout, Protocol, Server};
use kfd_hostcall::{Error, Exit, Host, Status};

use crate::device::{Device, PORTS, libc_opcode, open, recorded_host, text_of};

fn recorded() -> (Device, MemFs) {
    let files = MemFs::new(1 << 20);
    (Device::new(recorded_host(&files)), files)
}

#[test]
fn the_client_symbol_tells_the_protocol_and_other_versions_are_named() {
    assert_eq!(Protocol::of_client("__llvm_rpc_client", 552), Ok(Protocol::Llvm22));
    assert_eq!(Protocol::of_client("__llvm_rpc_client", 2096), Ok(Protocol::Doorbell));
    let refusal = |name, size| Protocol::of_client(name, size).unwrap_err().to_string();
    assert!(refusal("__llvm_libc_rpc_client", 8).contains("LLVM 19"));
    assert!(refusal("__llvm_rpc_client", 560).contains("560 bytes"));
}

#[test]
fn the_doorbell_comes_first_and_shifts_the_rest_by_64_bytes() {
    let layout = Layout::new(Protocol::Doorbell, 3, 32).unwrap();
    let image = layout.client_image(0x1000);
    let words: Vec<_> = image.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    assert_eq!(words[..6], [3, 0x1000, 0x1040, 0x104c, 0x1058, 0x1088]);
    assert_eq!(words[6..], [0; 16384 / 64]);
    assert_eq!(4 * layout.dwords(), 0x88 + 3 * 32 * 64);
}

#[test]
fn impossible_blocks_are_refused() {
    let layout = |ports, lanes| Layout::new(Protocol::Llvm22, ports, lanes);
    assert!(matches!(layout(4097, 32), Err(Error::PortCount { ports: 4097, max: 4096, .. })));
    assert!(matches!(layout(1, 65), Err(Error::LaneCount { lanes: 65, .. })));
    let refusal = Server::new(layout(1, 1).unwrap(), &[], Host::new(MemFs::new(0))).unwrap_err();
    assert_eq!(refusal, Error::BlockTooSmall { given: 0, needed: 22 });
}

#[test]
fn blobs_of_every_length_come_back_to_their_own_lanes_in_both_layouts() {
    for protocol in [Protocol::Llvm22, Protocol::Doorbell] {
        let device = Device::speaking(protocol, Host::new(MemFs::new(0)));
        let mut random = fastrand::Rng::with_seed(1);
        for longest in 0..200 {
            let mask = random.u64(..) & random.u64(..) | 1 << 63;
            let mut blob = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
            let blobs: Vec<_> = (1..=mask.count_ones()).map(|lane| blob(longest / lane)).collect();
            let mut wave = device.start(longest as usize % PORTS, libc_opcode(0x8002), mask);
            assert_eq!(wave.send_blobs(&blobs).receive_blobs(), blobs);
        }
    }
}

#[test]
fn a_wave_that_stops_halfway_holds_up_no_other() {
    let (device, files) = recorded();
    let mut slow = device.start(0, libc_opcode(2), 1);
    slow.send(&[57, u64::MAX / 255 * 0x61, 0, 0, 0, 0, 0, 0]);
    for port in 1..PORTS {
        let mut wave = device.start(port, libc_opcode(5), 1);
        assert_eq!(wave.send_blobs(&[port.to_string()]).result(), 2);
    }
    assert_eq!(device.poll(), Ok(Status::Idle));
    assert_eq!(slow.send_bytes(&["z"]).result(), 57);
    let expected = format!("1\n2\n3\n4\n5\n6\n7\naaaaaaaa{}z", "\0".repeat(48));
    assert_eq!(text_of(&files, "stdout"), expected);
}

/// A pipe that gives what the test has put in it, and whose other end is closed to writes.
struct Pipe(Rc<Cell<&'static [u8]>>);

impl File for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno> {
        let ready = self.0.take();
        buffer[..ready.len()].copy_from_slice(ready);
        if ready.is_empty() { Err(Errno::EAGAIN) } else { Ok(ready.len()) }
    }
    fn write(&mut self, _: &[u8]) -> Result<usize, Errno> {
        Err(Errno::EPIPE)
    }
    fn seek(&mut self, _: SeekFrom) -> Result<u64, Errno> {
        Err(Errno::ESPIPE)
    }
    fn stat(&mut self) -> Result<Stat, Errno> {
        Ok(Stat::default())
    }
}

#[test]
fn waiting_for_stdin_holds_up_no_other_wave_and_a_broken_pipe_ends_the_program() {
    let (files, typed) = (MemFs::new(4096), Rc::new(Cell::new(&b"par"[..])));
    let pipe = || Box::new(Pipe(typed.clone()));
    let device =
        Device::new(Host::new(files.clone()).with_stdio(pipe(), open(&files, "out", "w"), pipe()));
    let mut reader = device.start(0, libc_opcode(7), 1);
    reader.send(&[100, 1]);
    assert_eq!(device.start(1, libc_opcode(5), 1).send_blobs(&["prompt"]).result(), 7);
    assert!(!reader.is_answered());
    typed.set(b"tial\nmore");
    assert_eq!(reader.receive_blobs(), [b"partial\n\0"]);

    device.call(3).send_blobs(&["unheard"]);
    assert_eq!(device.poll(), Ok(Status::Ended(Exit::BrokenPipe)));
}

#[test]
fn lanes_print_their_own_formats_with_their_own_number_of_strings() {
    let (device, files) = recorded();
    let memory = |address| ["", "first\0", "second\0"][address as usize];
    let mut wave = device.start(0, libc_opcode(25), 0b1011);
    wave.send_blobs(&["%s %d %s\n\0", "plain\n\0", "%s|%s\n\0"]);
    assert_eq!(wave.receive().iter().map(|packet| packet[0]).collect::<Vec<_>>(), [20, 0, 16]);
    let [null, first, second] = [0, 1, 2].map(u64::to_le_bytes);
    let minus_seven = (-7i32).to_le_bytes();
    wave.send_blobs(&[
        [&first, &minus_seven[..], &second].concat(),
        vec![],
        [null, second].concat(),
    ]);
    let results = loop {
        let packets = wave.receive();
        if packets.iter().all(|packet| packet[1] == 0) {
            break packets.iter().map(|packet| packet[0]).collect::<Vec<_>>();
        }
        wave.send_blobs(&packets.iter().map(|packet| memory(packet[1])).collect::<Vec<_>>());
    };
    assert_eq!(text_of(&files, "stderr"), "first -7 second\nplain\n(null)|second\n");
    assert_eq!(results, [16, 6, 14]);
}

#[test]
fn exit_and_abort_end_the_service_for_good() {
    for (number, exit) in [(1, Exit::Status(-3)), (13, Exit::Abort)] {
        let (device, files) = recorded();
        let mut wave = device.call(number);
        wave.send(&[]).receive();
        wave.send(&[0xeeee_eeee_ffff_fffd]);
        device.start(1, libc_opcode(5), 1).send_blobs(&["too late"]);
        assert_eq!(
            [device.poll(), device.poll()],
            [Ok(Status::Ended(exit)), Ok(Status::Ended(exit))]
        );
        assert_eq!(text_of(&files, "stdout"), "");
    }
}

struct Heap(Rc<RefCell<Vec<u64>>>);

impl DeviceHeap for Heap {
    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        (bytes < 100).then_some(bytes << 21)
    }
    fn free(&mut self, address: u64) {
        self.0.borrow_mut().push(address);
    }
}

#[test]
fn the_heap_is_only_ever_given_back_its_own_live_blocks() {
    let (device, _) = recorded();
    assert_eq!(device.call(10).send(&[1]).result(), 0, "there is no heap yet");
    let freed = Rc::new(RefCell::default());
    device.server.borrow_mut().set_heap(Heap(Rc::clone(&freed)));
    assert_eq!(device.call(10).send(&[100]).result(), 0);
    assert_eq!(device.call(10).send(&[3]).result(), 3 << 21);
    device.call(11).send(&[3 << 21]);
    device.call(11).send(&[3 << 21]);
    assert!(matches!(device.poll(), Err(Error::InvalidFree { address: 0x60_0000, .. })));
    assert_eq!(*freed.borrow(), [3 << 21]);
}

#[test]
fn an_embedders_opcode_is_served_and_may_replace_a_built_in_one() {
    let (device, _) = recorded();
    for opcode in [0x7700_0001, libc_opcode(29)] {
        device.server.borrow_mut().register(opcode, |mut port| async move {
            let (texts, mask) = (port.receive_blobs().await?, port.lane_mask());
            port.send(texts.iter().map(|text| [text.len() as u64, mask])).await;
            Ok(())
        });
        let replies = device.start(2, opcode, 0b110).send_blobs(&["ab", "cde"]).receive();
        assert_eq!([&replies[0][..2], &replies[1][..2]], [[2, 6], [3, 6]]);
    }
    device.start(2, 0x7700_0002, 1).send(&[]);
    assert!(matches!(device.poll(), Err(Error::UnknownOpcode { opcode: 0x7700_0002, .. })));
}

#[test]
fn system_needs_a_shell_and_function_addresses_are_never_called() {
    let (device, files) = recorded();
    device.call(29).send_blobs(&["echo \x1b[2J\0"]);
    let refusal = device.poll().unwrap_err().to_string();
    assert!(refusal.contains(r#"system("echo \u{1b}[2J")"#), "{refusal}");

    let device = Device::new(Host::new(files).with_shell(|command| command.len() as i32));
    assert_eq!(device.call(29).send_blobs(&["true\0"]).result(), 4);
    device.call(12).send_blobs(&["data"]).send(&[0x1234]);
    assert!(matches!(device.poll(), Err(Error::FunctionCall { address: 0x1234, .. })));
}

#[test]
fn a_made_up_or_closed_handle_only_fails_the_call() {
    let (device, files) = recorded();
    let closed = device.call(8).send_blobs(&["file\0"]).send_bytes(&["w\0"]).result() as u64;
    assert_eq!(device.call(9).send(&[closed]).result(), 0);
    for handle in [closed, 0, 4, 8, 0x7fff_1234_5678, u64::MAX - 3] {
        assert_eq!(device.call(4).send(&[handle]).send_blobs(&["x"]).result(), 0);
        assert_eq!(device.call(7).send(&[9, handle]).receive_blobs(), [b""]);
        for number in [9, 17, 18] {
            assert_eq!(device.call(number).send(&[handle, 0, 0]).result(), -1);
        }
    }
    assert_eq!(["file", "stdout", "stderr"].map(|path| text_of(&files, path)), ["", "", ""]);
}

#[test]
fn lengths_past_the_limit_are_refused_at_the_first_packet_and_count_across_ports() {
    let (device, _) = recorded();
    device.call(2).send(&[u64::MAX]);
    assert!(matches!(device.poll(), Err(Error::TooMuchData { limit: 0x4000_0000, .. })));

    let (device, _) = recorded();
    device.server.borrow_mut().set_data_limit(1000);
    for _ in 0..3 {
        assert_eq!(device.call(2).send_blobs(&[[0; 1000]]).result(), 1000);
    }
    device.start(0, libc_opcode(2), 1).send(&[600]);
    device.start(1, libc_opcode(2), 1).send(&[600]);
    assert!(matches!(device.poll(), Err(Error::TooMuchData { limit: 1000, .. })));
}

#[test]
fn a_huge_read_of_a_small_file_costs_only_what_is_there() {
    let (device, files) = recorded();
    files.insert(b"stdin", b"little").unwrap();
    assert_eq!(device.call(6).send(&[u64::MAX, 1]).receive_blobs(), [b"little"]);
}

#[test]
fn a_call_with_no_lanes_is_refused() {
    let (device, _) = recorded();
    device.start(0, libc_opcode(1), 0).send(&[]);
    assert!(matches!(device.poll(), Err(Error::LaneMask { mask: 0, lanes: 64, .. })));
}

#[test]
fn stdin_is_found_when_its_unaligned_address_makes_it_look_like_stderr() {
    let (device, files) = recorded();
    files.insert(b"stdin", b"text").unwrap();
    let stdin = 0x7f00_0009_a99a | 1;
    assert_eq!(device.call(7).send(&[80, stdin]).receive_blobs(), [b"text\0"]);
    assert_eq!([14, 15, 18].map(|number| device.call(number).send(&[stdin]).result()), [1, 0, 4]);
    device.call(16).send(&[stdin]).receive();
    assert_eq!(device.call(14).send(&[stdin]).result(), 0);
}

#[test]
fn llvm_22s_ftell_gives_the_position_though_it_sends_the_opcode_of_fseek() {
    let (device, files) = recorded();
    let ftell = || device.call(17).send(&[1]).result();
    let lines: Vec<_> = (0..140).map(|length| "x".repeat(length) + "\n").collect();
    files.insert(b"stdin", lines.concat().as_bytes()).unwrap();
    let mut position = 0;
    for line in lines {
        assert_eq!(ftell(), position);
        device.call(7).send(&[200, 1]).receive_blobs();
        position += line.len() as i64;
    }
    assert_eq!(device.call(17).send(&[1, 5, 0]).result(), 0);
    assert_eq!(ftell(), 5);
    device.call(0).send(&[0; 8]);
    assert_eq!(ftell(), 5);
    assert_eq!(device.call(17).send(&[1, 0, 7]).result(), -1, "7 is no whence");
}

#[test]
fn an_ftell_that_zero_bytes_disguise_as_a_rewind_ends_the_run_and_other_seeks_go_on() {
    let after_fgets = || {
        let (device, files) = recorded();
        files.insert(b"stdin", &[0; 40]).unwrap();
        device.call(7).send(&[200, 1]).receive_blobs();
        device
    };
    let device = after_fgets();
    device.call(17).send(&[1]);
    assert_eq!(device.poll(), Err(Error::AmbiguousSeek));

    let device = after_fgets();
    assert_eq!(device.call(17).send(&[1, 9, 0]).result(), 0);
    assert_eq!(device.call(17).send(&[1]).result(), 9);
    assert_eq!(device.call(17).send(&[1, 0, 0]).result(), 0);
}
