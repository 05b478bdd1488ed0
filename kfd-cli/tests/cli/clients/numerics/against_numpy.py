"""Compiles Triton's kernels for a target, runs them, and compares the results with NumPy's.

Usage: against_numpy.py TARGET [CASE]..., with the command in KFD_LAUNCH. No case means all.
"""

import re
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import triton
from launcher import Array, assert_same, launch
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import kernels

TARGET = sys.argv[1]
FNUZ = TARGET == "gfx942"

# Our name for each type, then NumPy's and Triton's.
TYPES: dict[str, tuple[Any, str]] = {
    "f32": (np.float32, "fp32"),
    "f16": (np.float16, "fp16"),
    "bf16": (ml_dtypes.bfloat16, "bf16"),
    "i8": (np.int8, "i8"),
    "fp8": (ml_dtypes.float8_e4m3fnuz, "fp8e4b8") if FNUZ else (ml_dtypes.float8_e4m3fn, "fp8e4nv"),
    "bf8": (ml_dtypes.float8_e5m2fnuz, "fp8e5b16") if FNUZ else (ml_dtypes.float8_e5m2, "fp8e5"),
}
POINTERS = {np.dtype(ours): f"*{theirs}" for ours, theirs in TYPES.values()}
POINTERS |= {np.dtype(np.int32): "*i32", np.dtype(np.uint8): "*u8"}
MICROSCALED: dict[str, Any] = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def run(name: str, grid: str, arguments: list[Array | int], **constants: int | str) -> str:
    """Compiles with the hints that Triton's own launcher would give, and launches."""
    kernel = getattr(kernels, name)
    signature, hints = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for index, argument in enumerate(arguments):
        if isinstance(argument, int):
            signature[kernel.arg_names[index]] = "i32"
            hints[(index,)] = [["tt.divisibility", 16]] if argument % 16 == 0 else []
        else:
            signature[kernel.arg_names[index]] = POINTERS[argument.dtype]
            hints[(index,)] = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    target = GPUTarget("hip", TARGET, 64 if TARGET.startswith("gfx9") else 32)
    compiled = triton.compile(ASTSource(kernel, signature, constants, hints), target=target)
    about = compiled.metadata
    options = f"--grid {grid} --block {about.num_warps * about.warp_size} --lds {about.shared}"
    passed = [f"i32:{it}" if isinstance(it, int) else it for it in arguments]
    return launch(TARGET, compiled.asm["hsaco"], name, options, [*passed, "null", "null"])


def normal(kind: str, *shape: int) -> Array:
    values = random.standard_normal(shape, np.float32) * (30 if kind == "i8" else 1)
    return np.asarray(values.astype(TYPES[kind][0]))


def wide(values: Array) -> Array:
    return values.astype(np.float64)


def add(kind: str) -> None:
    x, y, out = (normal(kind, 3000) for _ in range(3))
    run("add", "3", [x, y, out, 3000], BLOCK=1024)
    assert_same(out, x + y)


def cast(source: str, result: str) -> None:
    """Every value of a narrow source. Of singles, all 16-bit starts, each with three ends."""
    dtype, size = TYPES[result][0], np.dtype(TYPES[source][0]).itemsize
    codes = np.arange(1 << 16, dtype=np.uint32)
    singles = np.concatenate([codes << 16 | end for end in (0, 0x1000, 0x8001)])
    x = (singles if size == 4 else codes.astype(f"u{size}")).view(TYPES[source][0])
    # Triton's 8-bit floats saturate. It leaves infinities, NaNs and integers' overflow open.
    limit = 127 if result == "i8" else float(ml_dtypes.finfo(dtype).max)
    settled = abs(wide(x)) <= (limit if result == "i8" else 3e38)
    if result == "fp8" and TARGET not in ("gfx942", "gfx950"):
        # Triton's own rounding code saturates from 480 on, and so turns these into NaNs.
        settled &= (abs(wide(x)) <= 464) | (abs(wide(x)) >= 480)
    x = np.resize(x[settled], x.size)
    out = np.zeros(x.size, dtype)
    run("cast", str(x.size // 1024), [x, out], BLOCK=1024)
    exact = x.astype(np.float32)
    assert_same(out, (exact.clip(-limit, limit) if out.itemsize == 1 else exact).astype(dtype))


def softmax(kind: str) -> None:
    x, out = normal(kind, 8, 777), np.zeros((8, 777), np.float32)
    run("softmax", "8", [x, out, 777], BLOCK=1024)
    weights = np.exp(wide(x) - wide(x).max(1, keepdims=True))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), 1e-5, 1e-30)


def matmul(kind: str, block: int, step: int) -> None:
    """The factors are multiples of 1/8 up to 15, so every order of summing gives the same."""
    a, b = (
        (random.integers(-120, 121, shape) / (1 if kind == "i8" else 8)).astype(TYPES[kind][0])
        for shape in [(128, 256), (256, 128)]
    )
    out = np.zeros((128, 128), np.int32 if kind == "i8" else np.float32)
    run("matmul", f"{128 // block},{128 // block}", [a, b, out, 128, 256], BLOCK=block, STEP=step)
    np.testing.assert_array_equal(out, wide(a) @ wide(b))


def scaled_matmul(left: str, right: str, size: int, along_k: bool = True) -> None:
    def operand(kind: str, axis: int) -> tuple[Array, Array, Array]:
        values = (random.integers(-12, 13, (size, 256)) / 2).astype(MICROSCALED[kind])
        scales = random.integers(125, 129, (size, 8), np.uint8)
        codes = values.view(np.uint8)
        if kind == "e2m1":
            pairs = np.moveaxis(codes, axis, 0)
            codes = np.moveaxis(pairs[::2] | pairs[1::2] << 4, 0, axis)
        return codes, scales, wide(values) * np.exp2(wide(scales) - 127).repeat(32, 1)

    (a, a_scales, exact_a), (b, b_scales, exact_b) = operand(left, 1), operand(right, int(along_k))
    out = np.zeros((size, size), np.float32)
    arguments: list[Array | int] = [a, a_scales, b.T.copy(), b_scales, out]
    run("scaled_matmul", "1", arguments, SIZE=size, DEPTH=256, A=left, B=right, ALONG_K=along_k)
    np.testing.assert_array_equal(out, exact_a @ exact_b.T)


def attention(kind: str) -> None:
    q, k, v = (normal(kind, 128, 64) for _ in range(3))
    out = np.zeros((128, 64), np.float32)
    run("attention", "2", [q, k, v, out, 128], BLOCK=64, HEAD=64)
    scores = wide(q) @ wide(k).T / 8
    # The kernel rounds each block's weights to the inputs' type, relative to the peak so far.
    peaks = np.maximum.accumulate(scores.reshape(128, 2, 64).max(2), 1).repeat(64, 1)
    rounded = wide(np.exp(scores - peaks).astype(v.dtype)) * np.exp(peaks)
    expected = rounded @ wide(v) / np.exp(scores).sum(1, keepdims=True)
    # On gfx942 Triton multiplies singles as XF32, which drops 13 bits of each factor.
    np.testing.assert_allclose(out, expected, 0, 3e-3 if FNUZ and kind == "f32" else 3e-4)


def say() -> None:
    x = random.integers(-1000, 1000, 256, np.int32)
    lines = re.findall(r"idx \( *(\d+)\) x: (-?\d+)\n", run("say", "1", [x], BLOCK=256))
    assert sorted((int(index), int(value)) for index, value in lines) == list(enumerate(x))


def cases() -> dict[str, Callable[[], None]]:
    found: list[partial[None]] = [partial(say)]
    for kind in TYPES:
        found += [partial(add, kind), partial(softmax, kind)]
        found += [partial(matmul, kind, 64, 64), partial(matmul, kind, 16, 128)]
        if kind != "f32":
            found += [partial(cast, "f32", kind), partial(cast, kind, "f32")]
        if kind != "i8":
            found.append(partial(attention, kind))
    for byte in ("fp8", "bf8"):
        for short in ("f16", "bf16"):
            found += [partial(cast, short, byte), partial(cast, byte, short)]
    for left, right in [("e2m1", "e2m1"), ("e4m3", "e2m1"), ("e5m2", "e4m3")]:
        found += [partial(scaled_matmul, left, right, size) for size in (16, 64)]
    if TARGET == "gfx950":
        found.append(partial(scaled_matmul, "e2m1", "e2m1", 64, False))
    return {"-".join(map(str, [case.func.__name__, *case.args])): case for case in found}


np.seterr(over="ignore", invalid="ignore")
chosen = sys.argv[2:] or list(cases())
for case in chosen:
    print(TARGET, case, file=sys.stderr, flush=True)
    random = np.random.default_rng(1)
    cases()[case]()
print(f"{TARGET}: {len(chosen)} kernels equal NumPy")
