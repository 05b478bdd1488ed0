//! Queue descriptors.

use kfd_abi::Generation;
use kfd_kmd::doorbell::Doorbell;
use kfd_kmd::mqd::{ComputeQueue, Mqd, Ring, SdmaQueue};
use kfd_kmd::{GpuAddr, Target};
use kfd_regs::RegisterMap;

use crate::to_dwords;

pub(crate) const RING: Ring = Ring::new(
    GpuAddr::new(0x7A12_3456_7800),
    0x1_0000,
    GpuAddr::new(0x7B00_0000_1008),
    GpuAddr::new(0x7C00_0000_2010),
    Doorbell::new(0x23),
)
.with_vmid(9);

pub(crate) fn compute(ring: Ring) -> ComputeQueue {
    ComputeQueue::new(ring, GpuAddr::new(0x80F4_0000_3000), GpuAddr::new(0x7D89_ABCD_EF00))
}

/// From `INDEX=HEX` for each dword that is not zero.
fn dwords(count: usize, listed: &str) -> Vec<u32> {
    let mut dwords = vec![0; count];
    for (index, value) in listed.split_whitespace().map(|it| it.split_once('=').unwrap()) {
        dwords[index.parse::<usize>().unwrap()] = u32::from_str_radix(value, 16).unwrap();
    }
    dwords
}

/// The figures are what `init_mqd` of Linux 7.3's amdkfd wrote for this queue, compiled for the host.
#[test]
fn a_compute_descriptor_equals_linuxs_but_for_the_enabled_doorbell() {
    const ALL: &str = "0=c0310800 11=1 23=ffffffff 24=ffffffff 26=ffffffff 27=ffffffff 128=3000 129=80f4
        131=9 133=1 135=111 136=12345678 137=7a 139=1008 140=7b00 141=2010 142=7c00 143=118 145=1000050d
        160=4000 162=100 165=89abcdef 166=7d 167=9";
    for &target in Target::SUPPORTED {
        let own = match target.generation().unwrap() {
            _ if ["gfx942", "gfx950", "gfx9-4-generic"].contains(&target.name()) => {
                "40=ffffffff 42=ffffffff 132=5301 149=b00000 226=800"
            }
            Generation::Gfx9 => {
                "39=ffffffff 40=ffffffff 41=ffffffff 42=ffffffff 132=5301 149=b00000"
            }
            Generation::Gfx10 | Generation::Gfx10_3 => "132=5301 149=300000",
            _ => "44=ffffffff 45=ffffffff 46=ffffffff 47=ffffffff 132=5501 149=300000",
        };
        let mut expected = dwords(512, &format!("{ALL} {own}"));
        expected[143] |= 1 << 30;
        let mqd = Mqd::compute(target, &compute(RING)).unwrap();
        assert_eq!(to_dwords(mqd.as_bytes()), expected, "{target}");
        assert_eq!(mqd.hqd_registers().collect::<Vec<_>>(), expected[128..184]);
    }
}

/// Likewise from `update_mqd_sdma`.
#[test]
fn a_copy_descriptor_equals_linuxs_but_for_the_enabled_doorbell() {
    for &target in Target::SUPPORTED {
        let (count, doorbell, own) = match target.generation().unwrap() {
            Generation::Gfx9 => (128, 18, "0=906101c 8=7b00 9=1008 10=100 22=118 27=f 126=1 127=3"),
            Generation::Gfx10 | Generation::Gfx10_3 => {
                (130, 18, "0=906101c 8=7b00 9=1008 22=118 27=f 128=1 129=3")
            }
            Generation::Gfx11 => {
                (128, 17, "0=906181c 7=7b00 8=1008 19=118 22=2000 25=f 26=7c00 27=2010 126=1 127=3")
            }
            _ => (
                128,
                15,
                "0=906181c 7=1008 8=7b00 9=100 17=118 20=2000 23=f 24=2010 25=7c00 126=1 127=3",
            ),
        };
        let expected = dwords(count, &format!("1=12345678 2=7a {own} {doorbell}=10000000"));
        let mqd = Mqd::sdma(target, &SdmaQueue::new(RING, 1, 3)).unwrap();
        assert_eq!(to_dwords(mqd.as_bytes()), expected, "{target}");
    }
}

/// The encoders take their fields from one chip's header. Here each target's own header reads them.
#[test]
fn each_targets_own_registers_read_back_the_largest_values() {
    let mut ring = RING.with_vmid(15).with_privileged(true);
    (ring.bytes, ring.doorbell) = (1 << 31, Doorbell::new((1 << 25) - 1));
    let mut queue = compute(ring);
    queue.eop_bytes = 1 << 20;
    for &target in Target::PROCESSORS {
        let map = RegisterMap::new(target).unwrap();
        let address = |name| map.find(name).unwrap().dword_address().unwrap() as usize;
        let first = address("CP_MQD_BASE_ADDR");
        let hqd: Vec<_> = Mqd::compute(target, &queue).unwrap().hqd_registers().collect();
        assert_eq!(first + hqd.len() - 1, address("CP_HQD_PQ_WPTR_HI"), "{target}");
        let set_fields = |name: &str, value: u32| {
            let register = map.find(name).unwrap_or_else(|| panic!("{target} lacks {name}"));
            assert_eq!(register.unnamed_bits(value.into()), 0, "{target} {name}");
            let fields = register.decode(value.into()).filter(|field| field.1 != 0);
            fields
                .map(|(field, value)| format!("{}={value}", field.name()))
                .collect::<Vec<_>>()
                .join(" ")
        };
        for (name, expected) in [
            ("CP_HQD_VMID", "VMID=15"),
            (
                "CP_HQD_PQ_CONTROL",
                "QUEUE_SIZE=28 RPTR_BLOCK_SIZE=5 UNORD_DISPATCH=1 PRIV_STATE=1 KMD_QUEUE=1",
            ),
            ("CP_HQD_PQ_DOORBELL_CONTROL", "DOORBELL_OFFSET=67108862 DOORBELL_EN=1"),
            ("CP_HQD_QUANTUM", "QUANTUM_EN=1 QUANTUM_SCALE=1 QUANTUM_DURATION=1"),
            ("CP_HQD_EOP_CONTROL", "EOP_SIZE=10"),
            ("CP_MQD_CONTROL", "PRIV_STATE=1"),
        ] {
            assert_eq!(set_fields(name, hqd[address(name) - first]), expected, "{target}");
        }

        let (queue, polls) = match (target.generation().unwrap(), target) {
            (_, Target::GFX942 | Target::GFX950) => ("SDMA_RLC0", ""),
            (Generation::Gfx11, _) => ("SDMA0_QUEUE0", "F32_WPTR_POLL_ENABLE=1 "),
            (Generation::Gfx12, _) => ("SDMA0_QUEUE0", "MCU_WPTR_POLL_ENABLE=1 "),
            _ => ("SDMA0_RLC0", ""),
        };
        let control =
            to_dwords(Mqd::sdma(target, &SdmaQueue::new(ring, 0, 0)).unwrap().as_bytes())[0];
        let expected = format!(
            "RB_SIZE=29 {polls}RPTR_WRITEBACK_ENABLE=1 RPTR_WRITEBACK_TIMER=6 RB_PRIV=1 RB_VMID=15"
        );
        assert_eq!(set_fields(&format!("{queue}_RB_CNTL"), control), expected, "{target}");
    }
}

#[test]
fn what_a_descriptor_cannot_hold_is_refused_not_truncated() {
    type Change = fn(&mut ComputeQueue);
    let of_rings: [(Change, _); 8] = [
        (|it| it.ring.address = GpuAddr::new(0x80), "the ring must lie at a multiple of 256"),
        (|it| it.ring.address = GpuAddr::new(1 << 48), "below 2^48"),
        (|it| it.ring.bytes = 0x3000, "power of two from 1024 bytes, and not 12288"),
        (|it| it.ring.bytes = 0, "and not 0"),
        (|it| it.ring.read_pointer = GpuAddr::new(4), "the read pointer"),
        (|it| it.ring.write_pointer = GpuAddr::new(4), "the write pointer"),
        (|it| it.ring.vmid = 16, "the VMID can be at most 15"),
        (|it| it.ring.doorbell = Doorbell::new(u32::MAX), "the doorbell's dword index"),
    ];
    let others: [(Change, _); 3] = [
        (|it| it.descriptor = GpuAddr::new(4), "the descriptor"),
        (|it| it.eop = GpuAddr::new(0x10), "the end-of-pipe buffer must"),
        (|it| it.eop_bytes = 4, "the end-of-pipe buffer's size"),
    ];
    for (change, part) in of_rings.iter().chain(&others) {
        let mut queue = compute(RING);
        change(&mut queue);
        let error = Mqd::compute(Target::GFX1013, &queue).unwrap_err();
        assert!(error.to_string().contains(part), "{part:?} is not in {error}");
        let of_copies = Mqd::sdma(Target::GFX1013, &SdmaQueue::new(queue.ring, 0, 0));
        assert_eq!(of_copies.err(), (queue.ring != RING).then_some(error));
    }
    assert!(Mqd::compute(Target::GFX803, &compute(RING)).is_err());
}
