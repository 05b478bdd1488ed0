"""Prints, as JSON, what tinygrad's AM driver makes of our inputs. It is given no device.

Arguments: the folder of amdgpu's firmware, then discovery tables in hex.
"""

import collections
import itertools
import json
import pathlib
import sys
import zlib
from typing import Any
from unittest import mock

from tinygrad.runtime.autogen.am import am, regs
from tinygrad.runtime.support.am import amdev, ip
from tinygrad.runtime.support.memory import AddrSpace

FIRMWARE = pathlib.Path(sys.argv[1])
BLOCKS = ["GC", "MP0", "MP1", "SDMA0", "MMHUB", "OSSSYS", "HDP", "NBIO"]
CHIPS = {
    "gfx942": "9.4.3 13.0.6 13.0.6 4.4.2 1.8.0 4.4.2 4.4.2 7.9.0",
    "gfx1100": "11.0.0 13.0.0 13.0.0 6.0.0 3.0.0 6.0.0 6.0.0 4.3.0",
    "gfx1101": "11.0.3 13.0.10 13.0.10 6.0.3 3.0.0 6.0.0 6.0.0 4.3.0",
    "gfx1102": "11.0.2 13.0.7 13.0.7 6.0.2 3.0.2 6.0.2 6.0.0 4.3.1",
    "gfx1200": "12.0.0 14.0.2 14.0.2 7.0.0 4.1.0 7.0.0 7.0.0 6.3.1",
    "gfx1201": "12.0.1 14.0.3 14.0.3 7.0.1 4.1.0 7.0.0 7.0.0 6.3.1",
}
RING, RING_BYTES, READ, WRITE = 0x7A12_3456_7800, 0x1_0000, 0x7B00_0000_1008, 0x7C00_0000_2010
MQD, EOP = 0x80F4_0000_3000, 0x7D89_ABCD_EF00


class Memory:
    """Stands in for VRAM."""

    def __init__(self, data: bytearray) -> None:
        self.data, self.nbytes = data, len(data)

    def view(self, offset: int, size: int, fmt: Any = "B") -> Any:  # noqa: ANN401
        return memoryview(self.data)[offset : offset + size].cast(fmt)


def discovery(table: bytes) -> dict[str, Any]:
    device = object.__new__(amdev.AMDev)
    device.vram = Memory(bytearray(15 << 16) + table.ljust(1 << 16, b"\0"))
    device.rreg = lambda register: 1
    device._run_discovery()
    blocks = [
        [am.hw_id_map[block], instance, bases, instance in device.harvested[block]]
        for block, instances in device.regs_offset.items()
        for instance, bases in instances.items()
    ]
    return {"blocks": blocks, "gc": device.ip_ver[am.GC_HWIP]}


def firmware(device: Any) -> dict[str, Any]:  # noqa: ANN401
    files = []

    def read(folder: str, name: str, sha256: str) -> bytes:
        files.append(name)
        return (FIRMWARE / name).read_bytes()

    with mock.patch.object(amdev, "fetch_fw", read):
        cut = amdev.AMFirmware(device)
    parts = cut.descs + ([cut.smu_psp_desc] if hasattr(cut, "smu_psp_desc") else [])
    return {
        "files": files,
        "microcode": [[types[0], len(part), zlib.adler32(part)] for types, part in parts],
        "psp": [[kind, len(part), zlib.adler32(part)] for kind, part in cut.sos_fw.items()],
    }


def entries(device: Any) -> list[list[int]]:  # noqa: ANN401
    found = []
    for level, is_table, system, uncached in itertools.product(range(4), *[[False, True]] * 3):
        if is_table and (level == 0 or uncached):
            continue
        table = amdev.AMPageTableEntry(device, 0, am.AMDGPU_VM_PTB - level)
        space = AddrSpace.SYS if system else AddrSpace.PHYS
        table.set_entry(0, 5 << 39, is_table, uncached, space, system, 0 if is_table else 9 * level)
        found.append([level, is_table, system, uncached, table.entry(0)])
    return found


def queues(device: Any, written: dict[int, int]) -> dict[str, Any]:  # noqa: ANN401
    gfx = ip.AM_GFX(device)
    gfx.xccs, gfx.mqd_paddr, gfx.mqd_mc = 1, [0], [MQD]
    compute_doorbell = gfx.setup_ring(RING, RING_BYTES, READ, WRITE, EOP, 4096, 0, False)
    mqd = list(device.vram.view(0, 2048, "I"))

    sdma = ip.AM_SDMA(device)
    sdma.init_sw()
    sdma_doorbell = sdma.setup_ring(RING, RING_BYTES, READ, WRITE, 0)
    names = ["RB_CNTL", "RB_BASE", "RB_BASE_HI", "RB_RPTR_ADDR_LO", "RB_RPTR_ADDR_HI"]
    registers = [device.reg(f"{sdma.sdma_reginst[0][0]}_{name}") for name in names]
    registers += [device.reg(f"{sdma.sdma_reginst[0][0]}_DOORBELL{end}") for end in ["", "_OFFSET"]]
    copies = [written[register.addr[0]] for register in registers]
    return {"mqd": mqd, "sdma": copies, "doorbells": [compute_doorbell, sdma_doorbell]}


def commands(device: Any) -> list[list[int]]:  # noqa: ANN401
    """Four commands, then the frame of the last."""
    psp = ip.AM_PSP(device)
    psp.reg_pref, psp.msg1_view = "mmMP0_SMN_C2PMSG", memoryview(bytearray(256))
    psp.cmd_paddr, psp.fence_paddr, psp.ring_paddr = 0x1000, 0x2000, 0x3000
    psp.msg1_addr, psp.tmr_paddr, psp.tmr_size = 0x80_0010_0000, 0x20_0000, 0x40_0000
    found = []
    for send in [
        lambda: psp._load_toc_cmd(99),
        psp._tmr_load_cmd,
        lambda: psp._load_ip_fw_cmd([am.GFX_FW_TYPE_RLC_G], memoryview(bytes(77))),
        psp._rlc_autoload_cmd,
    ]:
        with mock.patch.object(ip, "wait_cond"):
            send()
        found.append(list(device.vram.view(0x1000, 1024, "I")))
    return [*found, list(device.vram.view(0x3000, 64, "I"))]


def chip(versions: str) -> dict[str, Any]:
    device = object.__new__(amdev.AMDev)
    ids = [getattr(am, f"{block}_HWIP") for block in BLOCKS]
    numbers = [tuple(map(int, version.split("."))) for version in versions.split()]
    device.ip_ver = dict(zip(ids, numbers, strict=True))
    device.regs_offset = {id: {0: [(16 * id + at) << 24 for at in range(16)]} for id in ids}
    device.harvested = collections.defaultdict(set)
    device._build_regs()
    written: dict[int, int] = {}
    device.wreg, device.rreg = written.__setitem__, lambda register: 0
    device.vram, device.soc, device.gmc = (
        Memory(bytearray(1 << 16)),
        ip.AM_SOC(device),
        ip.AM_GMC(device),
    )
    device.soc.init_sw()
    device.gmc.paddr_base, device.gmc.mc_base = 0, 0x80_0000_0000
    device.gmc.address_space_mask = (1 << 48) - 1
    return {
        "firmware": firmware(device),
        "entries": entries(device),
        "queues": queues(device, written),
        "commands": commands(device),
    }


def interrupt() -> dict[str, list[int]]:
    entry = [0x9E37_79B9 * at % (1 << 32) for at in range(1, 9)]
    names = ["CLIENT_ID", "SOURCE_ID", "RING_ID", "VMID", "PASID", "NODEID"]
    names += [f"CONTEXT_ID{at}" for at in range(4)]
    fields = [getattr(am, f"SOC15_{name}_FROM_IH_ENTRY")(entry) for name in names]
    return {"entry": entry, "fields": fields}


json.dump(
    {
        "discovery": [discovery(bytes.fromhex(table)) for table in sys.argv[2:]],
        "chips": {name: chip(versions) for name, versions in CHIPS.items()},
        "interrupt": interrupt(),
        "registers": {header: getattr(regs, header) for header in regs.__all__},
    },
    sys.stdout,
)
