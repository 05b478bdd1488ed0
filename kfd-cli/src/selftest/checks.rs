//! The list of checks. Each adds one mechanism to those that it needs.

mod batches;
mod caches;
mod engines;
mod faults;
mod kernels;
mod memory;
mod scheduling;

use anyhow::{Context, Result};
use kfd::{Compute, Sdma};

use self::engines::{LARGE, SMALL};
use super::rig::Rig;

/// The check that tells whether the GPU is alive.
pub(super) const PROBE: &str = "fence";

/// The checks of how a compute queue moves data. If one fails, later checks move theirs by SDMA.
pub(super) const COMPUTE_MOVES: [&str; 5] = ["fill", "copy", "large-fill", "large-copy", TRANSFER];
/// What a check needs to get at VRAM, and the check that can stand in for it.
pub(super) const TRANSFER: &str = "transfer";
pub(super) const SDMA_TRANSFER: &str = "sdma-transfer";

pub(super) struct Check {
    pub(super) name: &'static str,
    /// Earlier checks, without which this one's failure would say nothing new.
    pub(super) needs: &'static [&'static str],
    /// What is true if it passes.
    pub(super) about: &'static str,
    pub(super) run: fn(&Rig) -> Result<()>,
}

macro_rules! checks {
    ($($name:literal [$($need:literal),*] $run:expr, $about:literal;)*) => {
        &[$(Check { name: $name, needs: &[$($need),*], about: $about, run: $run }),*]
    };
}

/// Gentlest first: what can hang or fault a GPU comes last.
static CHECKS: &[Check] = checks! {
    "open" [] memory::open, "the driver gives this process the GPU";
    "clock" ["open"] engines::clock, "the GPU's clock runs at its stated rate";
    "gtt" ["open"] memory::gtt, "host memory is allocated and mapped";
    "vram" ["open"] memory::vram, "VRAM is allocated, mapped and freed";
    "queue" ["gtt"] engines::create::<Compute>, "a compute queue is created and destroyed";
    "fence" ["queue"] engines::fence::<Compute>, "a doorbell starts the ring, and a fence is written";
    "fill" ["fence"] engines::fill::<Compute, SMALL>, "a compute queue fills a few words";
    "copy" ["fence"] engines::copy::<Compute, SMALL>, "a compute queue copies a few words";
    "ring-wrap" ["fill"] engines::ring_wrap::<Compute>, "a compute ring wraps round";
    "large-fill" ["fence"] engines::fill::<Compute, LARGE>, "a compute queue fills a megabyte";
    "large-copy" ["fence"] engines::copy::<Compute, LARGE>, "a compute queue copies a megabyte";
    "transfer" ["copy", "large-copy", "vram"] memory::transfer::<false>, "data goes to VRAM and back";
    "batch" ["fence"] batches::indirect_buffer, "an indirect buffer runs";
    "poll" ["batch"] batches::poll::<Compute>, "a compute queue waits for a word in memory";
    "interrupt" ["poll"] engines::interrupt::<Compute>, "an interrupt wakes a sleeping thread";

    "sdma-queue" ["gtt"] engines::create::<Sdma>, "an SDMA queue is created and destroyed";
    "sdma-fence" ["sdma-queue"] engines::fence::<Sdma>, "SDMA writes a fence";
    "sdma-fill" ["sdma-fence"] engines::fill::<Sdma, LARGE>, "SDMA fills memory";
    "sdma-copy" ["sdma-fence"] engines::copy::<Sdma, LARGE>, "SDMA copies";
    "sdma-ring-wrap" ["sdma-fill"] engines::ring_wrap::<Sdma>, "an SDMA ring wraps round";
    "sdma-transfer" ["sdma-copy", "vram"] memory::transfer::<true>, "data goes to VRAM and back by SDMA";
    "sdma-poll" ["sdma-fence"] batches::poll::<Sdma>, "SDMA waits for a word in memory";
    "sdma-interrupt" ["sdma-poll"] engines::interrupt::<Sdma>, "its trap wakes a sleeping thread";

    "dispatch" ["transfer"] kernels::dispatch, "a kernel runs";
    "arguments" ["dispatch"] kernels::arguments, "arguments of each size arrive";
    "ids" ["dispatch"] kernels::ids, "threads and workgroups get their ids in 3D";
    "hidden-arguments" ["dispatch"] kernels::sizes, "hidden arguments and the dispatch packet arrive";
    "globals" ["dispatch"] kernels::globals, "globals are loaded and relocated";
    "unaligned" ["dispatch"] kernels::unaligned, "a kernel loads words at odd addresses";
    "wave" ["dispatch"] kernels::wave, "waves have their default width";
    "wave64" ["wave"] kernels::wave64, "wave64 code runs on a wave32 GPU";
    "preload" ["arguments"] kernels::preload, "arguments are preloaded into registers";
    "lds" ["dispatch"] kernels::lds, "a workgroup shares LDS across a barrier";
    "dynamic-lds" ["lds"] kernels::dynamic_lds, "a launch gets 64 KiB of dynamic LDS";
    "lds-pointer" ["lds"] kernels::lds_pointer, "a generic pointer reaches LDS";

    "l2-write-back" ["dispatch"] caches::write_back, "a fence writes L2 back for the host";
    "enqueue" ["dispatch"] scheduling::enqueue, "launches with no fence between them run in order";
    "scalar-cache" ["dispatch"] caches::scalar, "the scalar cache is invalidated between kernels";
    "vector-cache" ["dispatch"] caches::vector, "the vector caches are invalidated between kernels";
    "l2-host" ["vector-cache"] caches::l2_after_host, "kernels see the host's writes to cached GTT";
    "l2-sdma" ["vector-cache", "sdma-copy"] caches::l2_after_sdma, "kernels see SDMA's writes to VRAM";
    "host-vram" ["vector-cache"] caches::host_data_path, "kernels see the host's writes to VRAM";
    "instruction-cache" ["dispatch"] caches::instructions, "new code runs at an old address";

    "timestamp" ["batch", "clock"] batches::timestamp::<Compute>, "a compute queue stores the clock";
    "sdma-timestamp" ["sdma-fence", "clock"] batches::timestamp::<Sdma>, "SDMA stores the clock";
    "barrier" ["batch", "vector-cache"] batches::barrier, "dependent kernels of a batch run in order";
    "batch-update" ["barrier"] batches::update, "updates spare the replays in flight";
    "condition" ["batch"] batches::condition, "the GPU skips commands on a condition";
    "signal" ["poll"] scheduling::signals, "two queues and the host wait on signals";
    "cross-queue" ["dispatch", "sdma-copy", "poll", "sdma-poll"] scheduling::cross_queue, "SDMA and a kernel take turns on a buffer";
    "packet-atomics" ["batch", "transfer"] batches::compute_atomics, "a compute queue's atomics work on VRAM";
    "sdma-atomics" ["sdma-fence", "transfer"] batches::sdma_atomics, "SDMA adds atomically in VRAM";
    "kernel-atomics" ["dispatch"] kernels::atomics, "a kernel's atomics work on VRAM";
    "host-atomics" ["kernel-atomics", "signal"] scheduling::host_atomics, "atomics work on host memory";

    "scratch" ["dispatch"] kernels::scratch, "each thread has its own stack";
    "stack-pointer" ["scratch"] kernels::stack_pointer, "a generic pointer reaches the stack";
    "scratch-growth" ["scratch"] kernels::scratch_growth, "scratch grows between kernels in flight";
    "dynamic-stack" ["scratch"] kernels::dynamic_stack, "a kernel recurses";
    "pinned" ["dispatch"] memory::pinned, "kernels use the process's own pages";
    "dma-buf" ["dispatch"] memory::dma_buf, "an exported buffer is imported again";
    "svm" ["dispatch"] memory::svm, "kernels use host pointers";
    "svm-migration" ["svm"] memory::svm_migration, "pages move to VRAM and back";
    "peer-write" ["vector-cache"] caches::after_peer, "kernels see another GPU's writes to VRAM";
    "xcc" ["dispatch"] scheduling::xccs, "every chiplet runs kernels";
    "all-xccs" ["dispatch"] scheduling::all_xccs, "one queue deals workgroups to every chiplet";
    "cu-mask" ["dispatch"] scheduling::cu_mask, "a CU mask confines workgroups";

    "live-memory" ["lds"] scheduling::live_memory, "a running kernel and the host exchange flags";
    "preemption" ["live-memory"] scheduling::preemption, "a running kernel survives an update of its queue";
    "preempt-many" ["preemption", "batch"] scheduling::preempt_many, "so do a thousand small kernels that overlap";
    "cooperative" ["kernel-atomics"] scheduling::cooperative, "workgroups wait for each other";
    "trap" ["dispatch"] faults::trap, "a trap is reported, and costs only its queue";
    "trap-handler" ["trap"] faults::trap_handler, "our trap handler runs, and names the kernel";
    "memory-fault" ["dispatch"] faults::memory_fault, "a wild write is reported with its address";
};

pub(super) fn all() -> impl Iterator<Item = &'static Check> {
    CHECKS.iter()
}

pub(super) fn named(name: &str) -> Result<&'static Check> {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    all()
        .find(|check| check.name == name)
        .context("no such check; `kfd selftest --list` names them")
}

#[cfg(test)]
mod tests {
    use super::CHECKS;

    #[test]
    fn names_are_unique_and_needs_come_earlier() {
        for (index, check) in CHECKS.iter().enumerate() {
            let earlier = |name: &str| CHECKS[..index].iter().any(|it| it.name == name);
            assert!(!earlier(check.name), "{}", check.name);
            assert!(check.needs.iter().all(|need| earlier(need)), "{}", check.name);
        }
    }
}
