"""Compiling Triton kernels for an H100 without one. That needs a process of its own, outside the interpreter."""

import json
import os
import re
import subprocess
import sys
import tempfile

import pytest


class Compiler:
    """Stands in for a kernel. It binds and specializes the arguments as a launch does, and prints what it built."""

    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        return self

    def __call__(self, *args, **constants):
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.runtime.jit import create_function_from_signature

        backend = triton.compiler.make_backend(target := GPUTarget("cuda", 90, 32))
        bind = create_function_from_signature(self.kernel.signature, self.kernel.params, backend)
        options, *rest = self.kernel._pack_args(backend, constants, *bind(*args, **constants))
        built = triton.compile(triton.compiler.ASTSource(self.kernel, *rest), target, options.__dict__)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(built.asm["cubin"])
            usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
        print(json.dumps([built.name, int(re.search(r"STACK:(\d+)", usage)[1]), built.metadata.shared]))


def stand_in(module, *kernels):
    for name in kernels:
        setattr(module, name, Compiler(getattr(module, name)))


def compiled(script):
    """The kernels that `script` launches after calling `stand_in`. None may spill or overfill shared memory."""
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    line = [sys.executable, "-c", f"import runpy, torch; stand_in = runpy.run_path({__file__!r})['stand_in']\n{script}"]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    built = [json.loads(line) for line in done.stdout.splitlines()]
    assert not [name for name, spilled, shared in built if spilled or shared > 227 * 1024]
    return {name for name, *_ in built}
