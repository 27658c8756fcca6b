"""Kill commands at random moments and fill their disk. Earlier outputs must stay whole."""

import os
import random
import resource
import runpy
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


def start(arguments, cache, most_bytes=resource.RLIM_INFINITY):
    return subprocess.Popen(
        [sys.executable, "-m", "wfstasr", *map(str, arguments), "-q"],
        env=os.environ | {"WFSTASR_CACHE": str(cache)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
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
    def fill(arguments, cache, seconds, chooser):
        process = start(arguments, cache, int(10 ** chooser.uniform(2, 7)))
        errors = process.communicate()[1]
        assert process.returncode in (0, 2) and "Traceback" not in errors, errors
        return process.returncode == 2

    trials(work, "out of space", 3, fill)


if __name__ == "__main__":
    main(__doc__, [kills, full_disk])
