"""`python -m tests.gpu.transpile` turns each `soilct_kernels/NAME_formulas.py` into `cuda/NAME_formulas.cuh`.

CuPy's transpiler is private, so the product ships its output instead of calling it.
"""

import ast
import re
from importlib import import_module
from pathlib import Path

import numpy as np
from cupyx.jit import _compile, _cuda_types

import soilct_kernels

PACKAGE = Path(soilct_kernels.__file__).parent
# A formula's parameters are annotated with these names.
TYPES = {"Real": np.float32, "Double": np.float64, "Whole": np.int32, "Flag": np.bool_}


def sources():
    return sorted(PACKAGE.glob("*_formulas.py"))


def header_of(source):
    return PACKAGE / "cuda" / f"{source.stem}.cuh"


def transpile(source):
    module = import_module(f"soilct_kernels.{source.stem}")
    constants = [
        f"constexpr int {n} = {v};" for n, v in vars(module).items() if n.isupper() and type(v) is int
    ]
    parts = [f"// Generated from {source.name} by `python -m tests.gpu.transpile`.", "\n".join(constants)]
    for node in ast.parse(source.read_text()).body:
        if isinstance(node, ast.FunctionDef):
            types = [_cuda_types.Scalar(TYPES[parameter.annotation.id]) for parameter in node.args.args]
            code = _compile.transpile(getattr(module, node.name), ["__device__"], "cuda", types, None).code
            code = re.sub(r"^(#include .*| *;)\n", "", code, flags=re.MULTILINE)
            # These come with `**`, which on floats does not use them.
            code = re.sub(r"template .*\n.* (integral|complex)_power\((.*\n)*?}\n", "", code)
            parts += [_with_struct(part.strip(), node.name) for part in code.split("\n\n")]
    return "\n\n".join(dict.fromkeys(filter(None, parts))) + "\n"


def _with_struct(code, name):
    """Return a struct where the transpiler returns a tuple, which would need CuPy's headers."""
    returned = re.search(r"\w+::(?:tuple|pair)<(.*?)> ", code)
    if not returned:
        return code
    fields = " ".join(f"{kind} _{index};" for index, kind in enumerate(returned[1].split(", ")))
    code = re.sub(
        r"\w+::make_(?:tuple|pair)\((.*)\);", r"{\1};", code.replace(returned[0], f"{name}_result ")
    )
    return f"struct {name}_result {{ {fields} }};\n{code}"


if __name__ == "__main__":
    for source in sources():
        header_of(source).write_text(transpile(source))
