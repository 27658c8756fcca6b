"""The command line starts without the libraries that are slow to import."""

import subprocess
import sys


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "wfstasr", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "wfstasr.cli.main" in imported
    assert not imported & {"numpy", "numba", "pynini"}
