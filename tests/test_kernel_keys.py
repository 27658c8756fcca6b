"""The key of a cached kernel must change with all that is compiled into it, and nothing else."""

import importlib
import os
import subprocess
import sys

import pytest

from wfstasr._core.kernel_keys import kernel_key

HEAD = "from wfstasr._core.kernels import kernel, subkernel\n"
FILES = {
    "__init__": "",
    "constants": "import numpy as np\nSTEP = 1\nSCALE = 2.0\nTABLE = np.array([3, 4])\nOTHER = 5\n",
    "deep": HEAD + "from . import constants\nfrom .constants import STEP, TABLE\n"
    "@subkernel\ndef inner(x):\n    return x * constants.SCALE + STEP + TABLE[0] + 6\n",
    "middle": HEAD + "from .deep import inner\n@subkernel\ndef middle(x):\n    return inner(x)\n",
    "top": HEAD + "from .middle import middle\n@kernel\ndef top(x):\n    return middle(x)\n",
}


@pytest.fixture
def key_after(tmp_path, monkeypatch):
    """Writes a package of kernels with one replacement made, and gives its top kernel's key."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "keyed").mkdir()

    def key(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / f"keyed/{name}.py").write_text(text.replace(old, new))
        importlib.invalidate_caches()
        top = importlib.import_module("keyed.top").top
        for name in [name for name in sys.modules if name.partition(".")[0] == "keyed"]:
            del sys.modules[name]
        return kernel_key(top.py_func)

    return key


@pytest.mark.parametrize(
    "edit",
    [
        ("+ 6", "- 6"),
        ("+ 6", "+ 7"),
        ("STEP = 1", "STEP = 1.0"),
        ("SCALE = 2.0", "SCALE = 2.5"),
        ("[3, 4]", "[4, 4]"),
    ],
)
def test_an_edit_two_imports_away_changes_the_key(key_after, edit):
    assert key_after(*edit) != key_after()


def test_what_is_not_compiled_in_leaves_the_key(key_after):
    assert key_after("OTHER = 5", "OTHER = 6") == key_after("@", "# Why.\n@") == key_after()


PRINT_KEYS = """
import importlib
from numba.core.dispatcher import Dispatcher
from wfstasr._core.kernel_keys import kernel_key
for name in ("acoustic.gmm.gaussians", "search.viterbi", "graph.compose"):
    for value in vars(importlib.import_module("wfstasr." + name)).values():
        if isinstance(value, Dispatcher):
            print(value.py_func.__module__, value.py_func.__name__, kernel_key(value.py_func))
"""


def test_keys_are_the_same_in_every_process_but_follow_the_width_of_vectors():
    def keys(features, seed):
        environment = os.environ | {"NUMBA_CPU_FEATURES": features, "PYTHONHASHSEED": seed}
        out = subprocess.check_output([sys.executable, "-c", PRINT_KEYS], env=environment)
        return set(out.decode().splitlines())

    wide, narrow = keys("+avx512f", "1"), keys("+avx2", "2")
    assert {line.split()[0] for line in wide - narrow} == {"wfstasr.acoustic.gmm.gaussians"}
    assert wide == keys("+avx512f", "3")
