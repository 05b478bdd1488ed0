"""Compiles the tests' attention kernel for gfx1100. Usage: attention.py FOLDER."""

import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from kernels import attention

types = ["*fp16", "*fp16", "*fp16", "*fp32", "i32", "constexpr", "constexpr"]
signature = dict(zip(attention.arg_names, types, strict=True))
# The hints that Triton's own launcher would give.
hints = {(index,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for index in range(4)}
hints[(4,)] = [["tt.divisibility", 16]]
source = ASTSource(attention, signature, {"BLOCK": 64, "HEAD": 64}, hints)
compiled = triton.compile(source, target=GPUTarget("hip", "gfx1100", 32))
Path(sys.argv[1], "attention.hsaco").write_bytes(compiled.asm["hsaco"])
Path(sys.argv[1], "attention.lds").write_text(str(compiled.metadata.shared))
