"""Errors and time with and without neural rescoring, as whole commands on libri-dev."""

import argparse
import sys

from harness import DEV, WAV2VEC2, WFSTASR, main, row, run, transcripts, wer

_parser = argparse.ArgumentParser(add_help=False)
_parser.add_argument("--every", type=int, default=1, help="take every Nth utterance")
_parser.add_argument("--first", type=int, default=0, help="begin with this one")
OPTIONS, sys.argv[1:] = _parser.parse_known_args()


def compare(work, what, options, rescorer):
    files, said = (transcripts((DEV / name).read_text()) for name in ("wav.scp", "text"))
    ids = sorted(files)[OPTIONS.first :: OPTIONS.every]
    (work / "rescoring.scp").write_text("".join(f"{id} {DEV / files[id]}\n" for id in ids))
    run(f"{WFSTASR} decode {DEV / files[ids[0]]} {options} --rescore {rescorer}")  # fills the cache
    cells = []
    for more in ("", f"--rescore {rescorer}"):
        timing = run(f"{WFSTASR} decode scp:{work}/rescoring.scp {options} {more}")
        cells.append(f"{wer(transcripts(timing.stdout), {id: said[id] for id in ids})}, {timing}")
    row(f"{what}, rescored by {rescorer}", f"not rescored: {cells[0]}", cells[1])


def causal_lm(work):
    compare(work, "The English GMM", "", "distilbert/distilgpt2")


def whisper(work):
    compare(work, "wav2vec2", f"--model {WAV2VEC2}", "openai/whisper-base")


if __name__ == "__main__":
    main(f"{__doc__} --every N and --first N choose some of the utterances.", [causal_lm, whisper])
