"""Training and adaptation, on all cores. Kaldi's figures for these jobs are published ones."""

import logging

import numpy as np
from harness import DEV, MODEL, SHARED, SMALL_LM, WFSTASR, main, row, run, timed, transcripts, wer

import wfstasr
from wfstasr.formats.utterances import Inputs

AN4, LIBRI = SHARED / "data/an4", SHARED / "data/libri-train"
HELD_OUT = {"19", "669", "1737", "3242", "6848", "7312"}


def decoded(inputs, model, lm):
    done = run(f"{WFSTASR} decode {inputs} --model {model} --lm {lm} --jobs 2", OMP_NUM_THREADS=1)
    return transcripts(done.stdout)


def an4(work):
    command = f"{WFSTASR} train {AN4}/train --lexicon {AN4}/an4.dic -o {work}/an4"
    for options in ("", "--until triphones", "--vtln", "--adapt", "--adapt --criterion bmmi"):
        timing = run(f"{command} {options}")
        heard = decoded(AN4 / "test", work / "an4", AN4 / "an4.lm")
        row(f"AN4 {options}", "", timing, wer(heard, AN4 / "test"))


def libri(work):
    timing = run(f"{WFSTASR} train {LIBRI} --lexicon {MODEL}/lexicon.txt -o {work}/libri")
    row("libri-train", "", timing, wer(decoded(DEV / "mfcc.ark", work / "libri", SMALL_LM)))


def boosted(work):
    command = f"{WFSTASR} train {LIBRI} --lexicon {MODEL}/lexicon.txt --criterion bmmi"
    timing = run(f"{command} -o {work}/boosted")
    row("Boosted MMI", "", timing, wer(decoded(DEV / "mfcc.ark", work / "boosted", SMALL_LM)))


def tdnn(work):
    timing = run(f"{WFSTASR} train {LIBRI} --tdnn --model {work}/libri -o {work}/tdnn")
    row("TDNN on that GMM", "", timing, wer(decoded(DEV / "mfcc.ark", work / "tdnn", SMALL_LM)))


def criteria(work):
    """Short runs without six of the speakers, on whom the default was chosen."""
    said = transcripts((LIBRI / "text").read_text())
    features = {each.id: each.load() for each in Inputs().utterances([LIBRI / "mfcc.ark"])}
    held_out = {id for id in said if id.split("-")[0] in HELD_OUT}
    for name, ids in (("kept", said.keys() - held_out), ("held", held_out)):
        np.savez(work / f"{name}.npz", **{id: features[id] for id in sorted(ids)})
        (work / f"{name}.txt").write_text("".join(f"{id} {said[id]}\n" for id in ids))
    command = f"{WFSTASR} train {work}/kept.npz --text {work}/kept.txt --tdnn --model {work}/libri"
    for criterion in ("ce", "mmi", "bmmi", "smbr", "mpe"):
        run(f"{command} --criterion {criterion} --epochs 8 --width 384 -o {work}/short")
        held = wer(decoded(work / "held.npz", work / "short", SMALL_LM), work / "held.txt")
        row(
            criterion, f"held out: {held}", wer(decoded(DEV / "mfcc.ark", work / "short", SMALL_LM))
        )


def enrolment(work):
    """Each test speaker enrols with every other utterance and is tested on the rest, both ways."""
    said, paths = (transcripts((AN4 / "test" / name).read_text()) for name in ("text", "wav.scp"))
    plain, after, seconds = wfstasr.Recognizer(lm=AN4 / "an4.lm", confidence=False), [], []
    for speaker in sorted({id.split("-")[0] for id in said}):
        own = [AN4 / "test" / paths[id] for id in said if id.startswith(speaker)]
        for first in (0, 1):
            texts = {path.stem: said[path.stem] for path in own[first::2]}
            enrolled, taken = timed(wfstasr.enrol, own[first::2], work / "enrolled", texts=texts)
            asr = wfstasr.Recognizer(graph=plain.graph, model=enrolled.model, confidence=False)
            after += asr.decode_all(own[1 - first :: 2])
            seconds.append(taken)
    row(
        "Enrolling AN4's test speakers on the English model",
        f"before: {wer(plain.decode_all(AN4 / 'test'), AN4 / 'test')}",
        f"after: {wer(after, AN4 / 'test')}",
        f"{min(seconds):.2g} s each",
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [an4, libri, boosted, tdnn, criteria, enrolment])
