#![no_main]

kfd_fuzz::target!(instructions);

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    kfd_fuzz::instructions::mutate(data, size, max_size, seed)
});
