"""The kinds of kernel that Triton is used for."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    left, right = tl.load(x + at, mask=inside), tl.load(y + at, mask=inside)
    # Triton has no arithmetic on 8-bit floats.
    if left.dtype.is_fp8():
        left, right = left.to(tl.float32), right.to(tl.float32)
    tl.store(out + at, (left + right).to(out.dtype.element_ty), mask=inside)


@triton.jit
def cast(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at).to(out.dtype.element_ty))


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + column, column < n
    row = tl.where(inside, tl.load(x + at, mask=inside).to(tl.float32), -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), mask=inside)


@triton.jit
def tile(base: tl.tensor, rows: tl.tensor, columns: tl.tensor, pitch: tl.tensor) -> tl.tensor:
    return base + rows[:, None] * pitch + columns[None, :]


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), out.dtype.element_ty)
    for start in range(0, depth, STEP):
        k = start + tl.arange(0, STEP)
        left, right = tl.load(tile(a, rows, k, depth)), tl.load(tile(b, k, columns, width))
        total = tl.dot(left, right, total, out_dtype=out.dtype.element_ty)
    tl.store(tile(out, rows, columns, width), total)


@triton.jit
def scaled_matmul(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    out: tl.tensor,
    SIZE: tl.constexpr,
    DEPTH: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
    ALONG_K: tl.constexpr,
) -> None:
    """A product of microscaled matrices. Two 4-bit floats share a byte, along K or across it."""
    A_DEPTH: tl.constexpr = DEPTH // 2 if A == "e2m1" else DEPTH
    B_DEPTH: tl.constexpr = DEPTH // 2 if B == "e2m1" and ALONG_K else DEPTH
    B_WIDTH: tl.constexpr = SIZE if ALONG_K else SIZE // 2
    lines, blocks = tl.arange(0, SIZE), tl.arange(0, DEPTH // 32)
    total = tl.dot_scaled(
        tl.load(tile(a, lines, tl.arange(0, A_DEPTH), A_DEPTH)),
        tl.load(tile(a_scales, lines, blocks, DEPTH // 32)),
        A,
        tl.load(tile(b, tl.arange(0, B_DEPTH), tl.arange(0, B_WIDTH), B_WIDTH)),
        tl.load(tile(b_scales, lines, blocks, DEPTH // 32)),
        B,
        rhs_k_pack=ALONG_K,
    )
    tl.store(tile(out, lines, lines, SIZE), total)


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    BLOCK: tl.constexpr,
    HEAD: tl.constexpr,
) -> None:
    """Flash attention, which takes the softmax a block of keys at a time."""
    rows, features = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, HEAD)
    queries = tl.load(tile(q, rows, features, HEAD))
    peak, mass = tl.full((BLOCK,), -1e30, tl.float32), tl.zeros((BLOCK,), tl.float32)
    total = tl.zeros((BLOCK, HEAD), tl.float32)
    for start in range(0, length, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        scores = tl.dot(queries, tl.load(k + keys[None, :] * HEAD + features[:, None])) * 0.125
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        peak, mass = higher, mass * decay + tl.sum(weights, 1)
        values = tl.load(tile(v, keys, features, HEAD))
        total = tl.dot(weights.to(queries.dtype), values, total * decay[:, None])
    tl.store(tile(out, rows, features, HEAD), total / mass[:, None])


@triton.jit
def say(x: tl.tensor, BLOCK: tl.constexpr) -> None:
    tl.device_print("x", tl.load(x + tl.arange(0, BLOCK)))
