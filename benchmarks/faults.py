"""Kill commands at random moments and fill their disk. Earlier outputs must stay whole."""

import os
import random
import runpy
import shutil
import subprocess
import sys
import time

from harness import ROOT, SMALL_LM, main, row

KITCHEN = ROOT / "examples/kitchen.wav"


def contents(path):
    return (
        {each.name: each.read_bytes() for each in path.iterdir()}
        if path.is_dir()
        else path.read_bytes()
    )


def jobs(work):
    """Each has a name, its arguments and its output. The build also writes the cache."""
    if not (work / "tiny").exists():
        runpy.run_path(ROOT / "examples/train_tiny.py")["write_data"](work / "tiny")
    yield "build", ["build", "--lm", SMALL_LM, "-o", work / "faulty.graph"], work / "faulty.graph"
    training = ["train", work / "tiny/train", "--lexicon", work / "tiny/lexicon.txt", "--adapt"]
    yield "train", [*training, "-o", work / "faulty-model"], work / "faulty-model"
    decoding = ["decode", *[KITCHEN] * 40, "--lm", SMALL_LM, "--resume", "--output-file"]
    yield "decode", [*decoding, work / "faulty.txt"], work / "faulty.txt"


def start(arguments, cache, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "wfstasr", *map(str, arguments), "-q"],
        env=os.environ | {"WFSTASR_CACHE": str(cache)} | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def trials(work, fault, count, harm):
    chooser = random.Random(0)
    for name, arguments, output in jobs(work):
        assert start(arguments, work / f"cache-{name}").wait() == 0
        started, harmed = time.monotonic(), 0
        assert start(arguments, work / f"cache-{fault}-{name}").wait() == 0
        seconds, whole = time.monotonic() - started, contents(output)
        for n in range(count):
            cache = work / f"cache-{fault}-{name}-{n}"
            harmed += harm(arguments, cache, seconds, chooser)
            assert contents(output) == whole, f"{name} damaged its earlier output"
            assert start(arguments, cache).wait() == 0 and contents(output) == whole
            subprocess.run(["rm", "-rf", cache], check=True)
        row(
            f"`{name}`, {fault}",
            "",
            f"{harmed} of {count} runs stopped",
            "all outputs whole; every next run the same",
        )


def kills(work):
    def kill(arguments, cache, seconds, chooser):
        process = start(arguments, cache)
        time.sleep(chooser.uniform(0.2, 1) * seconds)
        process.kill()
        return process.wait() < 0

    trials(work, "killed", 6, kill)


def full_disk(work):
    """Outputs, the cache and temporary files are all on one small file system."""
    disk = work / "disk"
    disk.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "none", disk], check=True)

    def fill(arguments, cache, seconds, chooser):
        with (disk / "filler").open("wb") as filler:
            room = shutil.disk_usage(disk).free - int(10 ** chooser.uniform(2, 8))
            os.posix_fallocate(filler.fileno(), 0, room)
        process = start(arguments, cache, TMPDIR=str(disk))
        errors = process.communicate()[1]
        (disk / "filler").unlink()
        assert "Traceback" not in errors and process.returncode in (0, 2), errors
        assert not process.returncode or "No space left" in errors, errors
        return process.returncode == 2

    try:
        trials(disk, "out of space", 6, fill)
    finally:
        subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    if not os.environ.get("HAS_OWN_MOUNTS"):  # which needs no privilege, and leaves nothing behind
        command = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {"HAS_OWN_MOUNTS": "1"})
    main(__doc__, [kills, full_disk])
