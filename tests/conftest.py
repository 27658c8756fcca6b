import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does: it moves the last digits

import pytest
from hypothesis import settings

import wfstasr
from wfstasr.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
KITCHEN, HOME_LM = ROOT / "examples/kitchen.wav", ROOT / "lm/home.arpa"
KITCHEN_TEXT = "turn on the light in the kitchen"

settings.register_profile("quick", deadline=None, derandomize=True, database=None, max_examples=60)
settings.load_profile("quick")


def need(what, reason):
    """Skip a test whose data or peer is missing. CI has them all, so there it fails."""
    if not what:
        (pytest.fail if os.environ.get("WFSTASR_TEST_EVERYTHING") else pytest.skip)(reason)


def extra(module):
    need(importlib.util.find_spec(module), f"{module} is not installed")
    return importlib.import_module(module)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["WFSTASR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("WFSTASR_SHARED", ROOT.parent / "shared"))
    need((folder / "models").is_dir(), "the shared data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def peer():
    """Runs a shell command that uses Kaldi, OpenGrm or sclite, and returns its output."""
    need(shutil.which("gmm-decode-faster") and shutil.which("sclite"), "Kaldi is not on the PATH")

    def run(command):
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", command], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    return run


@pytest.fixture(scope="session")
def english():
    return wfstasr.load_model()


@pytest.fixture(scope="session")
def kaldi_tri(shared):
    return wfstasr.load_model(shared / "models/kaldi-tri")


@pytest.fixture(scope="session")
def home_graph(english, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "home.graph"
    wfstasr.build_graph(model=english, lm=HOME_LM).save(path)
    return path


@pytest.fixture
def cli(capsys):
    """Runs the command line. Returns its exit status, its output and its lines on stderr."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines() if line.startswith("wfstasr:")]
        return status, out, [line for line in lines if "first run" not in line]

    return run
