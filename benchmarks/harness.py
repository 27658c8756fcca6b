"""What the benchmarks share: the data, one-thread timing of commands, and the table."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("WFSTASR_SHARED", ROOT.parent / "shared"))
DEV = SHARED / "data/libri-dev"
MODEL = SHARED / "models/kaldi-tri"
SMALL_LM, FULL_LM = SHARED / "lm/en-us-small.arpa.gz", SHARED / "lm/en-us.arpa.xz"
WAV2VEC2 = "facebook/wav2vec2-base-960h"
LOGPROBS, TOKENS = DEV / "wav2vec2-logprobs.npz", DEV / "wav2vec2-tokens.txt"
WFSTASR = f"{sys.executable} -m wfstasr"
KALDI_SEARCH = f"--beam=13 --max-active=7000 --acoustic-scale={1 / 13}"
_OPTIONS = argparse.Namespace(every=1, first=0, model=None)

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


@dataclass
class Timing:
    seconds: float
    megabytes: float
    stdout: str
    stderr: str

    def __str__(self):
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


def run(command, **environment):
    """Wall time and the peak memory of the largest process."""
    with tempfile.NamedTemporaryFile("r") as memory:
        started = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f%M", "-o", memory.name, "bash", "-o", "pipefail", "-c", command],
            capture_output=True,
            text=True,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
        return Timing(seconds, int(memory.read()) * 1024 / 1e6, done.stdout, done.stderr)


def timed(function, *arguments, **options):
    started = time.perf_counter()
    value = function(*arguments, **options)
    return value, time.perf_counter() - started


def row(what, peer, ours, remark=""):
    print(f"| {what} | {peer} | {ours} | {remark} |", flush=True)


def faster(peer_seconds, our_seconds):
    return f"{peer_seconds / our_seconds:.1f} times as fast"


def transcripts(text, words=None):
    """Lines of `id words` as a dict. Kaldi's have numbers, which `words` translates."""
    lines = (line.split() for line in text.splitlines())
    return {id: " ".join(words[int(w)] if words else w for w in rest) for id, *rest in lines}


def wer(heard, reference=DEV / "text"):
    import wfstasr

    return f"WER {wfstasr.score(reference, heard).wer:.2f}"


def kaldi_features(work):
    """libri-dev as gmm-decode-faster needs it. Making it is not charged to Kaldi."""
    raw, features = f"ark:{DEV}/mfcc.ark", work / "final.ark"
    if not features.exists():
        run(
            f"compute-cmvn-stats {raw} ark:{work}/cmvn.ark && "
            f"apply-cmvn ark:{work}/cmvn.ark {raw} ark:- | "
            "splice-feats --left-context=3 --right-context=3 ark:- ark:- | "
            f"transform-feats {MODEL}/final.mat ark:- ark,scp:{features},{work}/final.scp"
        )
    return features


class Wav2Vec2:
    """Its scores for audio, which are slow to compute and so are kept in the work folder."""

    def __init__(self, work):
        import wfstasr

        self.model, self._folder = wfstasr.load_model(WAV2VEC2), work / "wav2vec2"
        self._folder.mkdir(exist_ok=True)

    def __call__(self, samples):
        import numpy as np

        from wfstasr.acoustic.frames import utterance_of
        from wfstasr.acoustic.hearing import Hearing

        path = self._folder / f"{hashlib.md5(samples.tobytes()).hexdigest()}.npy"
        if not path.exists():
            recording = Hearing(self.model).unadapted(utterance_of(samples, self.model, 16000))
            np.save(path, recording.all_scores())
        return np.load(path)


def store_weights(model, judged, weights):
    """Replace one set of confidence weights, for all models with this model's kind of units."""
    path = model.units.calibration.weights_file
    fitted = json.loads(path.read_text("utf-8"))
    is_network = "inputs" in weights
    fitted[judged] = weights if is_network else {n: round(w, 3) for n, w in weights.items()}
    text = json.dumps(fitted, indent=1)
    text = re.sub(r"\[[^]]*\]", lambda row: json.dumps(json.loads(row[0])), text)  # a row a line
    path.write_text(f"{text}\n", "utf-8")


def chosen(items):
    """The part of a set that --every and --first ask for."""
    return sorted(items)[_OPTIONS.first :: _OPTIONS.every]


def every():
    """What --every asks for."""
    return _OPTIONS.every


def model_name():
    """What --model asks for, or None."""
    return _OPTIONS.model


def files_of(folder):
    paths = transcripts((folder / "wav.scp").read_text("utf-8"))
    return {id: folder / paths[id] for id in chosen(paths)}


def data_folder(folder, files):
    folder.mkdir(exist_ok=True)
    (folder / "wav.scp").write_text("".join(f"{id} {path}\n" for id, path in files.items()))
    return folder


def main(description, parts, programs=(), takes_part=False, takes_model=False):
    """Run the parts named on the command line, or all of them, in a scratch folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)} (default: all)")
    parser.add_argument("--work", type=Path, help="keep graphs and other files in this folder")
    if takes_part:
        parser.add_argument("--every", type=int, help="take every Nth utterance")
        parser.add_argument("--first", type=int, help="begin with this one")
    if takes_model:
        parser.add_argument("--model", help="a model's name or folder (default: the built-in one)")
    options = parser.parse_args(namespace=_OPTIONS)
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"put {', '.join(missing)} on the PATH; see docs/performance.md")
    print("| What | Peer | wfstasr | |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        os.environ["WFSTASR_CACHE"] = str(work / "cache")
        for name in options.parts or by_name:
            by_name[name](work)
