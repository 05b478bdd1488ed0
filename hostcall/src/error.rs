use alloc::string::String;

/// Why a program cannot be served, or cannot be served any further.
///
/// A call that C allows to fail (a missing file, a stale handle) is no error: the program is told.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program's libc is older than the protocols served.
    #[error(
        "the program speaks the host-call protocol of LLVM 19 or older (it defines \
         `__llvm_libc_rpc_client`); rebuild it with the libc of LLVM 22 or later"
    )]
    OldClient,
    /// The client symbol has a name or a size that no known protocol gives it.
    #[error(
        "`{}` of {bytes} bytes is not a known host-call client: LLVM 22's `__llvm_rpc_client` \
         has 552 bytes and the later doorbell layout 2096; rebuild with one of those",
        symbol.escape_debug()
    )]
    #[non_exhaustive]
    UnknownClient {
        /// The symbol's name.
        symbol: String,
        /// Its size.
        bytes: u64,
    },
    /// The number of ports is out of range.
    #[error("{ports} ports were asked for, but the protocol takes 1 to {max}")]
    #[non_exhaustive]
    PortCount {
        /// The number asked for.
        ports: u32,
        /// The most that the protocol takes.
        max: u32,
    },
    /// The wave size is out of range.
    #[error("a wave has 1 to 64 lanes, not {lanes}")]
    #[non_exhaustive]
    LaneCount {
        /// Lanes in a wave.
        lanes: u32,
    },
    /// The shared block is too small.
    #[error("the shared block has {given} words, but {needed} are needed")]
    BlockTooSmall {
        /// Words in the block.
        given: usize,
        /// Words that the protocol needs.
        needed: usize,
    },
    /// A call names no lane, or a lane beyond the wave.
    #[error(
        "a host call has lane mask {mask:#x}, which does not fit a wave of {lanes} lanes; \
         build the program and its libc for the same wave size"
    )]
    #[non_exhaustive]
    LaneMask {
        /// The lanes that the call names.
        mask: u64,
        /// Lanes in a wave.
        lanes: u32,
    },
    /// Nothing handles this opcode.
    #[error("the program made host call {opcode:#010x}, which this launcher does not serve")]
    #[non_exhaustive]
    UnknownOpcode {
        /// The call's opcode.
        opcode: u32,
    },
    /// The calls under way hold more data than allowed.
    #[error(
        "the host calls under way hold more than the limit of {limit} bytes; \
         read and write in smaller pieces"
    )]
    #[non_exhaustive]
    TooMuchData {
        /// The limit, in bytes.
        limit: usize,
    },
    /// The program freed memory that it did not get from the host.
    #[error("the program freed {address:#x}, which it never allocated or has already freed")]
    #[non_exhaustive]
    InvalidFree {
        /// The address that the program gave.
        address: u64,
    },
    /// The program asked the host to call a function by its address.
    #[error(
        "the program asked the host to call address {address:#x}; addresses from the GPU are \
         never called, so use an opcode of your own instead"
    )]
    #[non_exhaustive]
    FunctionCall {
        /// The address that the program gave.
        address: u64,
    },
    /// The program called `system`, and the host has no shell for it.
    #[error("the program called system(\"{}\"), which is not allowed", command.escape_debug())]
    #[non_exhaustive]
    SystemRefused {
        /// The command line.
        command: String,
    },
    /// LLVM 22's `ftell` and `fseek` differ only in words that `fgets` has filled with zero bytes.
    #[error(
        "the program called ftell or fseek after fgets had read zero bytes, and the libc of \
         LLVM 22 does not say which; read binary data with fread"
    )]
    AmbiguousSeek,
    /// GCC's output ring holds something that no program writes.
    #[error("the output ring is corrupt ({what} is {value}); the program wrote over it")]
    #[non_exhaustive]
    CorruptOutput {
        /// The field that is wrong.
        what: &'static str,
        /// What it holds.
        value: u32,
    },
    /// ROCm's host-call buffer or printf buffer holds something that no kernel writes.
    #[error("a buffer for host calls is corrupt ({what} is {value:#x}); a kernel wrote over it")]
    #[non_exhaustive]
    CorruptCall {
        /// The field that is wrong.
        what: &'static str,
        /// What it holds.
        value: u64,
    },
    /// A code object lists a printf format in a way that no compiler does.
    #[error("an entry of `amdhsa.printf` in the metadata is malformed")]
    BadFormatEntry,
    /// Text from GCC's output ring could not be written, and the ring cannot tell the program.
    #[error("cannot write the program's output: {0}")]
    OutputLost(crate::fs::Errno),
    /// A GCC program ended with no result.
    #[error("the program ended without returning from main or calling exit")]
    NoResult,
    /// An embedder's handler failed.
    #[error("{0}")]
    Handler(String),
}
