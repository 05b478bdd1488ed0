"""Writes generated/matrix_products.txt: a digest of each matrix instruction's result.

Usage: matrix_products.py FOLDER, which holds matrix_calculator.py of AMD's Matrix Instruction
Calculator 1.3.2. That places the elements, ml_dtypes reads them and NumPy multiplies.
`isa/matrices.rs` fills the registers in the same way, and must get the same digests.
"""

import importlib
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

sys.path.append(sys.argv[1])
calculator = importlib.import_module("matrix_calculator")

Facts: TypeAlias = dict[str, Any]

# For each type: NumPy's, then the random bits and the set bits of an element, so that sums are exact.
TYPES: dict[str, tuple[Any, int, int]] = {
    "fp64": (np.float64, 0x801F << 48, 0x3FE << 52),
    "fp32": (np.float32, 0x80F8 << 16, 0x3F << 24),
    "xf32": (np.float32, 0x80F81FFF, 0x3F << 24),
    "fp16": (np.float16, 0x87C0, 0x3800),
    "bf16": (ml_dtypes.bfloat16, 0x80F8, 0x3F00),
    "amd_fp8": (ml_dtypes.float8_e4m3fnuz, 0x8F, 0x40),
    "amd_bf8": (ml_dtypes.float8_e5m2fnuz, 0x87, 0x40),
    "fp8": (ml_dtypes.float8_e4m3fn, 0x8F, 0x30),
    "bf8": (ml_dtypes.float8_e5m2, 0x87, 0x38),
    "fp6": (ml_dtypes.float6_e2m3fn, 0x3F, 0),
    "bf6": (ml_dtypes.float6_e3m2fn, 0x3F, 0),
    "fp4": (ml_dtypes.float4_e2m1fn, 0xF, 0),
    "int32": (np.int32, 0xFFFFFFFF, 0),
    "int8": (np.int8, 0xFF, 0),
    "iu8": (np.uint8, 0xFF, 0),
    "iu4": (np.uint8, 0xF, 0),
}
FIRST = {"a": 8, "b": 16, "k": 24, "scales": 25, "c": 32}
CHOSEN = ["fp8", "bf8", "fp6", "bf6", "fp4"]


def bits_of(kind: str) -> int:
    return 32 if kind == "xf32" else int(re.findall(r"\d+", kind)[0])


def mixed(number: int) -> int:
    number = number * 0x9E3779B97F4A7C15 % 2**64
    return (number ^ number >> 29) * 0xBF58476D1CE4E5B9 % 2**64 >> 32


def pattern(kind: str) -> tuple[int, int]:
    """The random bits and the set bits of a pair of registers."""
    starts = range(0, 64, bits_of(kind))
    random, fixed = (sum(bits << start for start in starts) % 2**64 for bits in TYPES[kind][1:])
    return random, fixed


def fill(first: int, count: int, masks: tuple[int, int]) -> list[int]:
    """Each lane's registers as one number."""
    random, fixed = ([mask >> 32 * (n % 2) & 0xFFFFFFFF for n in range(count)] for mask in masks)
    return [
        sum((mixed((first + n) * 64 + lane) & random[n] | fixed[n]) << 32 * n for n in range(count))
        for lane in range(64)
    ]


def place(facts: Facts, matrix: str, line: int, other: int, block: int) -> tuple[int, int]:
    """The lane and first bit of A[line][other], B[other][line], C[line][other] or an index."""
    size, kind = facts["m"], facts["in_type_src1" if matrix == "b" else "in_type"]
    if facts["arch"] == "cdna4" and matrix != "c":
        # The calculator ends at CDNA 3. This is from CDNA 4's manual.
        sparse = facts["sparse"] and matrix != "b"
        share, width = facts["k"] * size // 64, bits_of(kind)
        if not sparse and share * width == 256:
            half, rest = divmod(other, facts["k"] // 2)
            group, index = divmod(rest, share // 2)
            return line + size * group, half * 128 + index * width
        group, index = divmod(other, share)
        if matrix == "k":
            return line + size * group, index + facts["abid"] * share
        return line + size * group, index // (1 + sparse) * width
    i, j, k = {"b": (0, line, other), "c": (line, other, 0)}.get(matrix, (line, 0, other))
    moved = matrix in "ak" and kind != "fp64"
    cbsz, abid = (facts["cbsz"], facts["abid"]) if moved else (0, 0)
    blgp = facts["blgp_value"] if matrix == "b" and kind != "fp64" else 0
    _, register, lanes = facts["layout"]._get_reg_lanes(
        matrix, i, j, k, block, cbsz, abid, blgp, facts["opsel"]
    )
    numbers = [int(number) for number in re.findall(r"\d+", register)]
    return lanes[0], 32 * numbers[-1] if register.startswith("v[") else 32 * numbers[0] + (
        numbers[2] if len(numbers) == 3 else 0
    )


def value(number: int, kind: str, signed: bool) -> float:
    dtype, width = np.dtype(TYPES[kind][0]), bits_of(kind)
    code = number % 2**width & ~(0x1FFF if kind == "xf32" else 0)
    if kind.startswith("iu"):
        return float(code - (code >> (width - 1) << width) * signed)
    return float(np.array(code, f"u{dtype.itemsize}").view(dtype))


def factor(facts: Facts, which: int, block: int) -> tuple[Any, int]:
    """A, or the transpose of B, and how many registers it was found in."""
    matrix, kind = "ab"[which], facts[["in_type", "in_type_src1"][which]]
    lanes, indices = fill(FIRST[matrix], 8, pattern(kind)), fill(FIRST["k"], 1, (2**64 - 1, 0))
    scales = fill(FIRST["scales"] + which, 1, (0x0101010101010101, 0x7E7E7E7E7E7E7E7E))
    result, end, width = np.zeros((facts["m"], facts["k"])), 0, bits_of(kind)
    sparse = facts["sparse"] and matrix == "a"
    for line, k in product(range(facts["m"]), range(0, facts["k"], 4 if sparse else 1)):
        lane, bit = place(facts, matrix, line, k, block)
        positions = [k]
        if sparse:
            index_lane, index_bit = place(facts, "k", line, k, block)
            positions = [k + (indices[index_lane] >> index_bit + shift & 3) for shift in (0, 2)]
        for position in positions:
            flag = facts["neg_hi" if width == 16 and bit % 32 else "neg"] >> which & 1
            number = value(lanes[lane] >> bit, kind, flag)
            number *= -1 if flag and not kind.startswith("iu") else 1
            if "bytes" in facts:
                scale = scales[line + facts["m"] * (k // 32)] >> 8 * facts["bytes"][which] & 255
                number *= 2.0 ** (scale - 127)
            result[line, position] += number
            bit += width
            end = max(end, bit)
    return result, -(-end // 32)


def row(target: str, name: str, facts: Facts) -> str:
    kind = facts["out_type"]
    lanes, width, end = fill(FIRST["c"], 32, pattern(kind)), bits_of(kind), 0
    for block in range(facts["blocks"]):
        (a, a_count), (b, b_count) = factor(facts, 0, block), factor(facts, 1, block)
        for (i, j), total in np.ndenumerate(a @ b.T):
            lane, bit = place(facts, "c", i, j, block)
            addend = value(lanes[lane] >> bit, kind, True)
            addend = abs(addend) if facts["neg_hi"] & 4 else addend
            total += -addend if facts["neg"] & 4 else addend
            result = np.array(int(total) if kind == "int32" else total).astype(TYPES[kind][0])
            lanes[lane] ^= (
                lanes[lane] >> bit ^ int(result.view(f"u{width // 8}"))
            ) % 2**width << bit
            end = max(end, bit + width)
    digest = 0
    for register, lane in product(range(32), range(facts["wave"])):
        digest = (digest * 0x100000001B3 + (lanes[lane] >> 32 * register) % 2**32) % 2**64

    def registers(matrix: str, count: int) -> str:
        return f"v[{FIRST[matrix]}:{FIRST[matrix] + count - 1}]"

    c = registers("c", -(-end // 32))
    operands = [
        c,
        registers("a", a_count),
        registers("b", b_count),
        "v24" if facts["sparse"] else c,
    ]
    text = f"{name} {', '.join(operands + ['v25', 'v26'] * ('bytes' in facts))} {facts['text']}"
    kinds = [facts["in_type"], facts["in_type_src1"], kind]
    masks = " ".join(f"{mask:x}" for kind in kinds for mask in pattern(kind))
    return f"{target} {facts['wave']} | {text.strip()} | {masks} {digest:x}\n"


def flags(number: int) -> str:
    return str([number >> bit & 1 for bit in range(3)]).replace(" ", "")


def modifiers(facts: Facts, turn: int) -> Iterator[Facts]:
    """No modifier, then some that the instruction takes. `turn` varies them between instructions."""
    yield {}
    if facts["arch"].startswith("cdna"):
        if facts["sparse"]:
            sets = 2048 // (facts["k"] * facts["m"])
            yield from [{"abid": sets - 1, "text": f"abid:{sets - 1}"}] * (sets > 1)
        elif facts["in_type"] == "fp64":
            for neg in [1, 6] * facts["blgp"]:
                yield {"neg": neg, "text": f"neg:{flags(neg)}"}
        elif facts["blgp"] or facts["cbsz_abid"]:
            cbsz = (1 + turn % (facts["blocks"].bit_length() - 1)) if facts["blocks"] > 1 else 0
            abid, blgp = (turn | 1) % 2**cbsz, (1 + turn % 7) * facts["blgp"]
            text = f"cbsz:{cbsz} abid:{abid} blgp:{blgp}"
            yield {"cbsz": cbsz, "abid": abid, "blgp_value": blgp, "text": text}
        return
    if facts["integer"]:
        yield from ({"neg": neg, "text": f"neg_lo:{flags(neg)}"} for neg in (1, 2))
    elif facts["neg"]:
        allowed = (4 if bits_of(facts["in_type"]) == 8 else 7) & (3 if facts["sparse"] else 7)
        for low, high in [(5 & allowed, 6 & allowed), (2 & allowed, 5 & allowed)] * (allowed > 0):
            yield {"neg": low, "neg_hi": high, "text": f"neg_lo:{flags(low)} neg_hi:{flags(high)}"}
    if facts["sparse"] and (last := facts["layout"].get_num_compression_sets() - 1):
        yield {"opsel": last, "text": f"index_key:{last}"}
    elif facts["cd_opsel"] and facts["arch"] == "rdna3":
        yield {"opsel": 4, "text": "op_sel:[0,0,1]"}


def gfx950() -> Iterator[tuple[str, Facts]]:
    """Its new instructions are gfx942's with twice the depth, and those for mixed small floats."""
    older = calculator.dict_insts["cdna3"]
    for name, facts in older.items():
        doubled = facts["blocks"] == 1 and facts["in_type"] in ("fp16", "bf16", "int8")
        if facts["sparse"] or doubled:
            types = {key: facts[key].removeprefix("amd_") for key in ("in_type", "in_type_src1")}
            facts = facts | types | {"arch": "cdna4", "k": 2 * facts["k"], "blgp": False}
            yield name.replace(f"x{facts['k'] // 2}_", f"x{facts['k']}_"), facts
    for (size, depth), (a, b) in product([(16, 128), (32, 64)], product(range(5), repeat=2)):
        facts = older[f"v_mfma_f32_{size}x{size}x{depth // 4}_fp8_fp8"]
        facts = facts | {
            "arch": "cdna4",
            "k": depth,
            "in_type": CHOSEN[a],
            "in_type_src1": CHOSEN[b],
        }
        name, text = f"f32_{size}x{size}x{depth}_f8f6f4", f"cbsz:{a} blgp:{b}"
        if (a + b + size // 16) % 2:
            yield f"v_mfma_{name}", facts | {"text": text}
        else:
            low, high = flags(a % 2 + b % 2 * 2), flags(a // 2 % 2 + b // 2 % 2 * 2)
            text = f"op_sel:{low} op_sel_hi:{high} {text}"
            yield f"v_mfma_scale_{name}", facts | {"text": text, "bytes": [a % 4, b % 4]}


def rows() -> Iterator[str]:
    plain = dict.fromkeys(["cbsz", "abid", "blgp_value", "opsel", "neg", "neg_hi"], 0)
    known = calculator.dict_insts
    for target, waves, instructions, layout in [
        ("gfx90a", [64], known["cdna2"].items(), calculator.InstCalcGfx9),
        ("gfx942", [64], known["cdna3"].items(), calculator.InstCalcGfx9),
        ("gfx950", [64], list(gfx950()), calculator.InstCalcGfx9),
        ("gfx1100", [32, 64], known["rdna3"].items(), calculator.InstCalcGfx11),
        ("gfx1201", [32, 64], known["rdna4"].items(), calculator.InstCalcGfx12),
    ]:
        for turn, (wave, (name, facts)) in enumerate(product(waves, instructions)):
            facts = {"text": "", "wave": wave, "layout": layout(name, facts, wave)} | facts
            yield from (row(target, name, facts | plain | it) for it in modifiers(facts, turn))


HEADER = "# @generated by ../matrix_products.py; do not edit.\n"
Path(__file__).with_name("generated").joinpath("matrix_products.txt").write_text(
    HEADER + "".join(rows())
)
