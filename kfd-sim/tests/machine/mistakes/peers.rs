//! Writes to another GPU's VRAM, and the flush that kfdtest's `DeviceHdpFlush` sends after them.

use super::*;

/// Two GPUs. Both map a buffer of the owner's VRAM, and its page of flush registers.
struct Pair {
    owner: Client,
    writer: Client,
    data: u64,
    register: u64,
    /// The register as the host maps it.
    host_register: u64,
}

impl Pair {
    fn new(gpu: impl Into<GpuOptions>) -> Self {
        let gpu = gpu.into();
        let owner = Client::on(Sim::builder().gpu(gpu.clone()).gpu(gpu));
        let writer = owner.peer();
        let (data, page) = (owner.buffer(4096, VRAM), owner.buffer(4096, MMIO));
        [data, page].iter().for_each(|buffer| writer.map(buffer.handle).unwrap());
        let backing = Backing::Shared { fd: owner.kfd, offset: page.mmap_offset };
        let host_register = owner.mmap(Placement::Anywhere, 4096, backing).unwrap();
        Self { owner, writer, data: data.address, register: page.address, host_register }
    }

    /// A kernel that writes 1 to the first 64 words.
    fn kernel(&self) -> Vec<u32> {
        let zeros = self.writer.buffer(4096, UNCACHED).address;
        Program::new(&self.writer).launch("scale", self.data, zeros, 0).packets()
    }

    fn write_back(&self) -> Vec<u32> {
        release(&self.writer, true, self.writer.buffer(4096, UNCACHED).address, 1, None)
    }

    fn flush_at_end_of_pipe(&self) -> Vec<u32> {
        pm4(0x49, &[0x514, 1 << 29, lo(self.register), hi(self.register), 1, 0, 0])
    }

    /// Has the owner read the words with a kernel, after `first`.
    fn read(&self, first: &[u32]) -> Buffer {
        let out = self.owner.buffer(4096, UNCACHED);
        let launch = Program::new(&self.owner).launch("scale", out.address, self.data, 2);
        let stream = [first, &acquire(&self.owner, ALL_CACHES), &launch.packets()].concat();
        self.owner.compute().submit_and_signal(&stream);
        out
    }

    #[track_caller]
    fn reads_well(&self, first: &[u32]) {
        let out = self.read(first);
        self.owner.succeeds();
        assert_eq!(out.read(64), [3; 64]);
    }

    #[track_caller]
    fn read_is_reported(&self) {
        self.read(&[]);
        let report = self.owner.stops_with(Cause::UnflushedPeerWrite);
        assert_eq!((report.gpu, report.address), (Some(0), Some(self.data)));
    }
}

#[test]
fn a_kernel_reads_what_a_peer_wrote_with_no_flush() {
    let pair = Pair::new(Target::GFX1100);
    pair.writer.compute().run(&pair.kernel());
    pair.read_is_reported();
}

#[test]
fn a_download_of_a_peers_write_needs_a_flush_too() {
    // ROCr's `hdp_flush_cmd`.
    for flush in [vec![], vec![8, 0, 1 << 31, 0, 0, 0]] {
        let pair = Pair::new(Target::GFX1030);
        pair.writer.sdma().run(&sdma_fill(pair.data, 1, 252));
        let download = sdma_copy(pair.owner.buffer(4096, UNCACHED).address, pair.data, 256);
        let (mut queue, stream) = (pair.owner.sdma(), [&flush[..], &download].concat());
        if flush.is_empty() {
            queue.fails(&stream, Cause::UnflushedPeerWrite);
        } else {
            queue.run(&stream);
        }
    }
}

#[test]
fn the_writer_may_flush_from_either_engine() {
    for target in [Target::GFX90A, Target::GFX1100, Target::GFX1201] {
        let pair = Pair::new(target);
        let stream = [pair.kernel(), pair.write_back(), pair.flush_at_end_of_pipe()].concat();
        pair.writer.compute().run(&stream);
        pair.reads_well(&[]);
        for flush in [sdma_fence(pair.register, 1), sdma_write(pair.register, 1)] {
            pair.writer.sdma().run(&[sdma_fill(pair.data, 1, 252), flush].concat());
            pair.reads_well(&[]);
        }
    }
}

#[test]
fn the_host_or_the_reader_may_flush_instead() {
    let pair = Pair::new(Target::GFX1100);
    let mut queue = pair.writer.compute();
    queue.run(&pair.kernel());
    poke(pair.host_register, 1u32);
    pair.reads_well(&[]);
    for flush in [hdp_flush(!0), write_data(pair.register, 1)] {
        queue.run(&pair.kernel());
        pair.reads_well(&flush);
    }
}

#[test]
fn a_flush_that_comes_too_early_or_misses_the_register() {
    let streams: [fn(&Pair) -> Vec<u32>; 4] = [
        |pair| [write_data(pair.register, 1), pair.kernel()].concat(),
        // The bytes are still in the writer's L2.
        |pair| [pair.kernel(), pair.flush_at_end_of_pipe()].concat(),
        // WRITE_DATA does not wait for the release.
        |pair| [pair.kernel(), pair.write_back(), write_data(pair.register, 1)].concat(),
        |pair| {
            let elsewhere = release(&pair.writer, false, pair.register + 8, 1, None);
            [pair.kernel(), pair.write_back(), elsewhere].concat()
        },
    ];
    for stream in streams {
        let pair = Pair::new(Target::GFX1100);
        pair.writer.compute().run(&stream(&pair));
        pair.read_is_reported();
    }
}

#[test]
fn xgmi_needs_no_flush() {
    let pair = Pair::new(GpuOptions::new(Target::GFX942).xgmi_hive(1));
    pair.writer.compute().run(&pair.kernel());
    pair.reads_well(&[]);
}

/// Linux's `kfd_mem_attach`.
#[test]
fn registers_are_reached_over_pcie_even_in_a_hive() {
    let gpu = GpuOptions::new(Target::GFX90A).xgmi_hive(1).small_bar(true);
    let owner = Client::on(Sim::builder().gpu(gpu.clone()).gpu(gpu));
    let peer = owner.peer();
    let mapped = [VRAM, MMIO].map(|flags| peer.map(owner.buffer(4096, flags).handle));
    assert_eq!(mapped, [Ok(()), Err(Errno::EINVAL)]);
}
