"""Runs each instruction that converts small floats, and compares the results with ml_dtypes'.

Usage: against_ml_dtypes.py TARGET, with the command in KFD_LAUNCH. Sources of up to 16 bits take
every value. Singles take every start of 16 bits, and so every tie, with a neighbour on each side.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from launcher import Array, assert_same, launch

TARGET = sys.argv[1]
TYPES: dict[str, Any] = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fnuz if TARGET == "gfx942" else ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2fnuz if TARGET == "gfx942" else ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
BITS = {name: int(ml_dtypes.finfo(dtype).bits) for name, dtype in TYPES.items()}
OLD = 0x5A3C9617


def registers(count: int) -> str:
    return "int" if count == 1 else f"int __attribute__((ext_vector_type({count})))"


@dataclass
class Conversion:
    form: str
    result: str
    source: str

    def __post_init__(self) -> None:
        self.name = f"v_cvt_{self.form}{self.result}_{self.source}"
        self.scaled, self.stochastic = "scale" in self.form, "sr_" in self.form
        self.count = 2 if "pk_" in self.form else 1
        self.count = 32 if "pk32" in self.form or "2xpk16" in self.form else self.count
        self.sources = 2 if self.source == "f32" and self.count > 1 and not self.stochastic else 1
        self.source_bits = BITS[self.source] * self.count // self.sources
        self.result_bits = BITS[self.result] * self.count
        # An operand of less than a dword is tried in a part of it that is not the first.
        self.source_shift = self.source_bits if self.source_bits < 32 else 0
        self.result_shift = self.result_bits if self.result_bits < 32 else 0

    def selection(self) -> str:
        """The assembler's words for the second byte or half of the source and the result."""
        if not self.scaled and self.source_shift and TARGET != "gfx1201":
            return "src0_sel:" + ("BYTE_1" if self.source_shift == 8 else "WORD_1")
        if TARGET == "gfx1201" and 8 in (self.source_shift, self.result_shift):
            return "byte_sel:1"
        operands = self.sources + self.stochastic + self.scaled
        bits = [int(self.source_shift > 0)] + [0] * (operands - 1) + [int(self.result_shift == 16)]
        if self.result_shift == 8:
            bits = [*bits[:2], 1, 0]
        return f"op_sel:{bits}".replace(" ", "") if any(bits) else ""

    def kernel(self) -> str:
        """Row 0 of the grid runs with FP16_OVFL clear, and row 1 with it set."""
        source, result = -(-self.source_bits // 32), -(-self.result_bits // 32)
        operands = ["%0", "%1", *["%2"] * (self.sources - 1)]
        operands += ["%3"] * self.stochastic + ["%4"] * self.scaled
        text = f"{self.name} {', '.join(operands)} {self.selection()}"
        return f"""
            __attribute__((amdgpu_kernel)) void {self.name}(int *in, int *seeds, int *scales, int *out, int n) {{
                int t = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
                int mode = __builtin_amdgcn_workgroup_id_y();
                {registers(source)} a, b;
                {registers(result)} d = {OLD};
                __builtin_memcpy(&a, in + t * {source}, 4 * {source});
                __builtin_memcpy(&b, in + ({self.sources - 1} * n + t) * {source}, 4 * {source});
                __builtin_amdgcn_s_setreg(1 | 23 << 6, mode);
                __asm__ volatile("{text}" : "+&v"(d) : "v"(a), "v"(b), "v"(seeds[t]), "v"(scales[t]));
                __builtin_memcpy(out + (mode * n + t) * {result}, &d, 4 * {result});
            }}"""


def conversions() -> list[Conversion]:
    found = []
    for byte in ("fp8", "bf8"):
        found += [Conversion(form, "f32", byte) for form in ("", "pk_")]
        found += [Conversion(form, byte, "f32") for form in ("pk_", "sr_")]
    if TARGET != "gfx950":
        return found
    found += [Conversion("sr_", short, "f32") for short in ("f16", "bf16")]
    found += [Conversion("scalef32_", *pair) for pair in product(("f32", "f16"), ("fp8", "bf8"))]
    for wide, small in product(("f32", "f16", "bf16"), ("fp8", "bf8", "fp6", "bf6", "fp4")):
        packed = "pk32_" if BITS[small] == 6 else "pk_"
        nearest = "2xpk16_" if (wide, packed) == ("f32", "pk32_") else packed
        found.append(Conversion(f"scalef32_{packed}", wide, small))
        found.append(Conversion(f"scalef32_{nearest}", small, wide))
        found.append(Conversion("scalef32_sr_" + (packed if BITS[small] < 8 else ""), small, wide))
    return found


def decode(codes: Array, kind: str) -> Array:
    return codes.astype(f"u{np.dtype(TYPES[kind]).itemsize}").view(TYPES[kind]).astype(np.float64)


def to_bits(codes: Array, width: int) -> Array:
    """Each row's codes, one after another and lowest bit first."""
    bits = np.unpackbits(codes.astype("<u4")[..., None].view(np.uint8), -1, width, "little")
    return bits.reshape(len(codes), -1)


def from_bits(bits: Array, width: int) -> Array:
    packed = np.packbits(bits.reshape(len(bits), -1, width), -1, "little")
    return np.asarray(
        np.pad(packed, [(0, 0), (0, 0), (0, 4 - packed.shape[2])]).view("<u4")[..., 0]
    )


def round_stochastically(values: Array, seeds: Array, kind: str) -> Array:
    """Takes the greater neighbour if the distance from the lesser one and the seed carry."""
    steps = decode(np.arange(1 << (BITS[kind] - 1)), kind)
    steps = steps[np.isfinite(steps)]
    steps = np.append(steps, 2 * steps[-1] - steps[-2])
    below = (np.searchsorted(steps, abs(values), "right") - 1).clip(0, len(steps) - 2)
    distance = (abs(values) - steps[below]) / (steps[below + 1] - steps[below])
    width = 23 - int(ml_dtypes.finfo(TYPES[kind]).nmant)
    rounded = steps[below + (distance + (seeds >> (32 - width)) / 2**width >= 1)]
    return np.where(np.isfinite(values), np.copysign(rounded, values), values)


def check(it: Conversion, code: bytes) -> None:
    random, width = np.random.default_rng(1), BITS[it.source]
    codes = np.arange(1 << 16, dtype=np.uint32) % (1 << min(width, 16))
    if width == 32:
        far = random.integers(0, 1 << 16, 1 << 16, np.uint32)
        codes = np.concatenate([codes << 16 | end for end in (0, 1, 0xFFFF, far)])
    codes = random.permutation(codes).reshape(-1, it.count)
    n = len(codes)
    seeds = random.integers(0, 1 << 32, (n, it.count), np.uint32)
    for index in range(1, it.count):
        seeds[:, index] = seeds[:, index - 1] << 1 ^ (seeds[:, index - 1] >> 31) * 197
    # Only a scale's exponent counts.
    scales = (random.uniform(1, 1.9, n) * 2.0 ** random.integers(-9, 10, n)).astype(np.float32)
    parts = [to_bits(codes[:, first :: it.sources], width) for first in range(it.sources)]
    padding = [(0, 0), (it.source_shift, -(it.source_shift + it.source_bits) % 32)]
    inputs = from_bits(np.pad(np.concatenate(parts), padding, constant_values=1), 32).copy()
    out = np.zeros((2, n, -(-it.result_bits // 32)), np.uint32)
    arguments: list[Array | str] = [inputs, seeds[:, 0].copy(), scales, out, f"i32:{n}"]
    launch(TARGET, code, it.name, f"--grid {n // 64},2,1 --block 64", arguments)

    exact = decode(codes, it.source)
    if it.scaled:
        power = np.floor(np.log2(scales.astype(np.float64)))[:, None]
        exact = exact * 2.0 ** (power if BITS[it.result] > width else -power)
    rounded = round_stochastically(exact, seeds, it.result) if it.stochastic else exact
    limit = float(ml_dtypes.finfo(TYPES[it.result]).max)
    # FP16_OVFL keeps a true infinity, except in CDNA's 8-bit floats.
    kept = np.isinf(exact) & (it.result == "f16" or TARGET == "gfx1201")
    saturated = np.where(
        kept | (it.result in ("f32", "bf16")), rounded, rounded.clip(-limit, limit)
    )
    # ml_dtypes and AMD differ on a NaN in a format that has none.
    settled = ~np.isnan(exact) | (BITS[it.result] >= 8)
    for words, expected in zip(out, [rounded, saturated], strict=True):
        bits, written = to_bits(words, 32), slice(it.result_shift, it.result_shift + it.result_bits)
        found = decode(from_bits(bits[:, written], BITS[it.result]), it.result)
        assert_same(found[settled], expected.astype(TYPES[it.result])[settled])
        if it.result_shift:
            assert not (
                (words ^ OLD) & ~np.uint32((1 << it.result_bits) - 1 << it.result_shift)
            ).any()


np.seterr(over="ignore", invalid="ignore")
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "k.c").write_text("".join(it.kernel() for it in conversions()))
    flags = f"--target=amdgcn-amd-amdhsa -mcpu={TARGET} -nogpulib -O1 -c k.c"
    subprocess.run(["clang-22", *flags.split()], cwd=folder, check=True)
    subprocess.run(["ld.lld-22", "-shared", "k.o", "-o", "k.so"], cwd=folder, check=True)
    compiled = Path(folder, "k.so").read_bytes()
for conversion in conversions():
    print(TARGET, conversion.name, file=sys.stderr, flush=True)
    check(conversion, compiled)
print(f"{TARGET}: {len(conversions())} conversions equal ml_dtypes")
