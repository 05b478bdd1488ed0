//! Tests of `kfd-pm4`, and those that treat PM4 and SDMA alike.

#[cfg(feature = "arbitrary")]
mod arbitrary;
mod dispatch;
mod encode;
mod libkfd;
mod random;
mod scheduler;
mod scratch;
mod sequence;

use std::fmt::Debug;

use kfd_abi::{GpuAddr, Target};
use kfd_pm4::{Cursor, Decoder, Encode, EncodeError, Packet};

const A: GpuAddr = GpuAddr::new(0x7f12_3456_7000);
const B: GpuAddr = GpuAddr::new(0x1_0000_2008);

/// What `write` appends.
#[track_caller]
fn written<E: Debug>(write: impl FnOnce(&mut Cursor<'_>) -> Result<(), E>) -> Vec<u32> {
    let mut buffer = vec![0xdead_beef; 1 << 16];
    let mut out = Cursor::new(&mut buffer);
    write(&mut out).unwrap();
    out.written().to_vec()
}

fn encoded(target: Target, packet: &impl Encode) -> Result<Vec<u32>, EncodeError> {
    let mut buffer = vec![0; packet.dwords()];
    let mut out = Cursor::new(&mut buffer);
    out.push(target, packet)?;
    assert_eq!(out.remaining(), 0, "the packet is as long as it said");
    Ok(buffer)
}

fn packets(target: Target, stream: &[u32]) -> Vec<Packet<'_>> {
    Decoder::new(target, stream).map(|decoded| decoded.unwrap().packet).collect()
}

/// The registers that `stream` writes, each exactly once, by dword address.
fn registers(target: Target, stream: &[u32]) -> std::collections::BTreeMap<u32, u32> {
    let mut registers = std::collections::BTreeMap::new();
    for packet in packets(target, stream) {
        let Packet::SetShReg(set) = packet else { continue };
        for (address, &value) in (set.register()..).zip(set.values) {
            assert_eq!(registers.insert(address, value), None, "{address:#x} is written twice");
        }
    }
    registers
}

/// `write` needs exactly `dwords`, and with any fewer it fails and touches nothing.
#[track_caller]
fn assert_needs<E: Debug>(dwords: usize, write: impl Fn(&mut Cursor<'_>) -> Result<(), E>) {
    assert_eq!(written(&write).len(), dwords);
    for room in 0..dwords {
        let mut buffer = vec![7; room];
        let mut out = Cursor::new(&mut buffer);
        assert!(write(&mut out).is_err(), "{dwords} dwords fitted in {room}");
        assert_eq!(out.position(), 0);
        assert_eq!(buffer, vec![7; room]);
    }
}
