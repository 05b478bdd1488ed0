"""Runs a code object with `kfd launch`, on NumPy's arrays."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


def launch(
    target: str, code: bytes, kernel: str, options: str, arguments: Sequence[Array | str]
) -> str:
    """Arrays are updated in place, and strings are passed on. Returns what the kernel prints."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code").write_bytes(code)
        command = [*shlex.split(os.environ["KFD_LAUNCH"]), "--device", f"sim:{target}"]
        command += ["code", kernel, *options.split()]
        for index, argument in enumerate(arguments):
            if isinstance(argument, str):
                command.append(argument)
            else:
                Path(folder, str(index)).write_bytes(argument.tobytes())
                command.append(f"inout:{index}")
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        for index, argument in enumerate(arguments):
            if not isinstance(argument, str):
                data = Path(folder, str(index)).read_bytes()
                argument[...] = np.frombuffer(data, argument.dtype).reshape(argument.shape)
        return done.stdout


def assert_same(found: Array, expected: Array) -> None:
    """Equal values, with zeros of equal sign. All NaNs count as one."""
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))
