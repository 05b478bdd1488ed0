//! The opcodes of LLVM's libc, numbered as in `libc/shared/rpc_opcodes.h`.

const fn libc(number: u32) -> u32 {
    (b'c' as u32) << 24 | number
}

pub(super) const NOOP: u32 = libc(0);
pub(super) const EXIT: u32 = libc(1);
pub(super) const WRITE_STDOUT: u32 = libc(2);
pub(super) const WRITE_STDERR: u32 = libc(3);
pub(super) const WRITE_STREAM: u32 = libc(4);
pub(super) const PUTS: u32 = libc(5);
pub(super) const READ: u32 = libc(6);
pub(super) const FGETS: u32 = libc(7);
pub(super) const FOPEN: u32 = libc(8);
pub(super) const FCLOSE: u32 = libc(9);
pub(super) const MALLOC: u32 = libc(10);
pub(super) const FREE: u32 = libc(11);
pub(super) const CALL_FUNCTION: u32 = libc(12);
pub(super) const ABORT: u32 = libc(13);
pub(super) const FEOF: u32 = libc(14);
pub(super) const FERROR: u32 = libc(15);
pub(super) const CLEARERR: u32 = libc(16);
pub(super) const FSEEK: u32 = libc(17);
pub(super) const FTELL: u32 = libc(18);
pub(super) const FFLUSH: u32 = libc(19);
pub(super) const UNGETC: u32 = libc(20);
pub(super) const PRINTF_STDOUT: u32 = libc(21);
pub(super) const PRINTF_STDERR: u32 = libc(22);
pub(super) const PRINTF_STREAM: u32 = libc(23);
pub(super) const PACKED_PRINTF_STDOUT: u32 = libc(24);
pub(super) const PACKED_PRINTF_STDERR: u32 = libc(25);
pub(super) const PACKED_PRINTF_STREAM: u32 = libc(26);
pub(super) const REMOVE: u32 = libc(27);
pub(super) const RENAME: u32 = libc(28);
pub(super) const SYSTEM: u32 = libc(29);
pub(super) const TEST_INCREMENT: u32 = libc(0x8000);
pub(super) const TEST_INTERFACE: u32 = libc(0x8001);
pub(super) const TEST_STREAM: u32 = libc(0x8002);
