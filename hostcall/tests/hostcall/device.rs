//! The device's side of the RPC protocol, played on the test's thread.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use kfd_hostcall::fs::{File, FileSystem, MemFs, OpenOptions};
use kfd_hostcall::rpc::{Layout, Packet, Protocol, Server};
use kfd_hostcall::{Error, Host, Status};

pub(crate) const PORTS: usize = 8;
const LANES: usize = 64;

pub(crate) const fn libc_opcode(number: u32) -> u32 {
    0x6300_0000 + number
}

pub(crate) fn open(files: &MemFs, path: &str, mode: &str) -> Box<dyn File> {
    files.clone().open(path.as_bytes(), OpenOptions::from_mode(mode.as_bytes()).unwrap()).unwrap()
}

/// A host whose standard streams are the files `stdin`, `stdout` and `stderr`.
pub(crate) fn recorded_host(files: &MemFs) -> Host {
    let [stdin, stdout, stderr] = [("stdin", "a+"), ("stdout", "w"), ("stderr", "w")]
        .map(|(path, mode)| open(files, path, mode));
    Host::new(files.clone()).with_stdio(stdin, stdout, stderr)
}

pub(crate) fn text_of(files: &MemFs, path: &str) -> String {
    String::from_utf8(files.contents(path.as_bytes()).unwrap()).unwrap()
}

pub(crate) struct Device {
    block: &'static [AtomicU32],
    /// The word offsets of the four areas, as the client image gives them.
    areas: [usize; 4],
    pub(crate) server: RefCell<Server<'static>>,
}

impl Device {
    pub(crate) fn new(host: Host) -> Self {
        Self::speaking(Protocol::Llvm22, host)
    }

    pub(crate) fn speaking(protocol: Protocol, host: Host) -> Self {
        let layout = Layout::new(protocol, PORTS as u32, LANES as u32).unwrap();
        let block = &*(0..layout.dwords()).map(|_| AtomicU32::new(!0)).collect::<Vec<_>>().leak();
        let image = layout.client_image(0);
        let pointers = &image[if protocol == Protocol::Doorbell { 16 } else { 8 }..];
        let area = |index: usize| u64::from_le_bytes(pointers.as_chunks().0[index]) as usize / 4;
        let server = Server::new(layout, block, host).unwrap().into();
        Self { block, areas: std::array::from_fn(area), server }
    }

    pub(crate) fn poll(&self) -> Result<Status, Error> {
        self.server.borrow_mut().poll()
    }

    /// Starts a call of lane 0 on port 0.
    pub(crate) fn call(&self, number: u32) -> Wave<'_> {
        self.start(0, libc_opcode(number), 1)
    }

    pub(crate) fn start(&self, port: usize, opcode: u32, mask: u64) -> Wave<'_> {
        let wave = Wave { device: self, port, mask, has_received: false };
        wave.wait();
        let header = &self.block[self.areas[2] + 4 * port..];
        for (word, value) in header.iter().zip([mask as u32, (mask >> 32) as u32, opcode]) {
            word.store(value, SeqCst);
        }
        wave
    }
}

pub(crate) struct Wave<'d> {
    device: &'d Device,
    port: usize,
    mask: u64,
    has_received: bool,
}

impl Wave<'_> {
    fn flag(&self, area: usize) -> &AtomicU32 {
        &self.device.block[self.device.areas[area] + self.port]
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.flag(0).load(SeqCst) == self.flag(1).load(SeqCst)
    }

    fn wait(&self) {
        if !self.is_answered() {
            self.device.poll().unwrap();
        }
        assert!(self.is_answered(), "the server keeps port {}", self.port);
    }

    fn packets(&self) -> impl Iterator<Item = &[AtomicU32]> {
        let all = &self.device.block[self.device.areas[3] + 16 * LANES * self.port..];
        let lanes = (0..LANES).filter(|lane| self.mask >> lane & 1 == 1);
        lanes.map(|lane| &all[16 * lane..][..16])
    }

    pub(crate) fn send_bytes(&mut self, lanes: &[impl AsRef<[u8]>]) -> &mut Self {
        self.wait();
        for (words, bytes) in self.packets().zip(lanes) {
            // As on the device, the rest of the packet stays as it was.
            for (word, chunk) in words.iter().zip(bytes.as_ref().chunks(4)) {
                let mut value = word.load(SeqCst).to_le_bytes();
                value[..chunk.len()].copy_from_slice(chunk);
                word.store(u32::from_le_bytes(value), SeqCst);
            }
        }
        self.flag(1).fetch_xor(1, SeqCst);
        self.has_received = false;
        self
    }

    /// Sends the same words from every lane.
    pub(crate) fn send(&mut self, words: &[u64]) -> &mut Self {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.send_bytes(&vec![bytes; LANES])
    }

    pub(crate) fn send_blobs(&mut self, blobs: &[impl AsRef<[u8]>]) -> &mut Self {
        let framed = |blob: &[u8]| [&(blob.len() as u64).to_le_bytes(), blob].concat();
        let frames: Vec<_> = blobs.iter().map(|blob| framed(blob.as_ref())).collect();
        for turn in 0..frames.iter().map(|frame| frame.len().div_ceil(64)).max().unwrap() {
            let pieces = frames.iter().map(|frame| frame.chunks(64).nth(turn).unwrap_or_default());
            self.send_bytes(&pieces.collect::<Vec<_>>());
        }
        self
    }

    pub(crate) fn receive(&mut self) -> Vec<Packet> {
        if std::mem::replace(&mut self.has_received, true) {
            self.flag(1).fetch_xor(1, SeqCst);
        }
        self.wait();
        let word = |pair: &[AtomicU32]| {
            u64::from(pair[1].load(SeqCst)) << 32 | u64::from(pair[0].load(SeqCst))
        };
        self.packets().map(|words| std::array::from_fn(|at| word(&words[2 * at..]))).collect()
    }

    /// The first lane's first word.
    pub(crate) fn result(&mut self) -> i64 {
        self.receive()[0][0] as i64
    }

    pub(crate) fn receive_blobs(&mut self) -> Vec<Vec<u8>> {
        let bytes = |packet: &Packet| packet.map(u64::to_le_bytes).concat();
        let first = self.receive();
        let lengths: Vec<_> = first.iter().map(|packet| packet[0] as usize).collect();
        let mut frames: Vec<_> = first.iter().map(bytes).collect();
        while frames[0].len() < 8 + lengths.iter().max().unwrap() {
            frames.iter_mut().zip(self.receive()).for_each(|(it, more)| it.extend(bytes(&more)));
        }
        frames.iter().zip(lengths).map(|(frame, length)| frame[8..8 + length].to_vec()).collect()
    }
}
