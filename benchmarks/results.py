"""Lattices, rescoring, alignment and streaming. Run decoding.py first, with the same --work."""

import re
import resource
import time

import numpy as np
import soundfile
from harness import (
    DEV,
    FULL_LM,
    KALDI_SEARCH,
    MODEL,
    SMALL_LM,
    WFSTASR,
    faster,
    kaldi_features,
    main,
    row,
    run,
    timed,
    transcripts,
    wer,
)

import wfstasr
from wfstasr.evaluation.scoring import words_by_id
from wfstasr.formats.openfst import read_symbols
from wfstasr.formats.utterances import Inputs

SAID, RATE = words_by_id(DEV), 16000


def kaldi_transcripts(work, ids):
    number = {word: n for n, word in enumerate(read_symbols(work / "kaldi/words.txt"))}
    lines = (" ".join([id, *(str(number.get(word, 10**6)) for word in SAID[id])]) for id in ids)
    (work / "said.int").write_text("\n".join(lines) + "\n")
    return f"ark:{work}/said.int"


def recordings():
    return {id: soundfile.read(DEV / f"audio/{id}.flac", dtype="int16")[0] for id in SAID}


def lattices(work):
    kaldi = run(
        f"latgen-faster-mapped {KALDI_SEARCH} --lattice-beam=6 {MODEL}/final.mdl {work}/kaldi/HCLG.fst ark:{work}/likes.ark ark:{work}/lattices.ark"
    )
    oracle = run(
        f"lattice-oracle ark:{work}/lattices.ark {kaldi_transcripts(work, SAID)} ark:/dev/null"
    )
    recognizer = wfstasr.Recognizer(
        graph=work / "kaldi", model=MODEL, lattices=True, confidence=False
    )
    recognizer.decode(np.zeros((100, recognizer.graph.model.pdf_count)), scores=True)
    results, seconds = timed(list, recognizer.decode_all(work / "likes.ark", scores=True))
    errors = sum(r.lattice.oracle_errors(SAID[r.id]) for r in results) / sum(
        len(SAID[r.id]) for r in results
    )
    theirs = float(re.search(r"Overall %WER ([\d.]+)", oracle.stderr)[1])
    row(
        "Search with lattices",
        f"{kaldi.seconds:.3g} s, oracle WER {theirs:.2f}",
        f"{seconds:.3g} s, oracle WER {100 * errors:.2f}",
        faster(kaldi.seconds, seconds),
    )
    ours = run(
        f"{WFSTASR} decode {work}/likes.ark --scores --graph {work}/kaldi --model {MODEL} --lattices {work}/lattices"
    )
    row("The same as a command that writes them", kaldi, ours, faster(kaldi.seconds, ours.seconds))


def rescoring(work):
    for options in (f"--rescore {FULL_LM}", "--minimum-risk", "--format json"):
        command = f"{WFSTASR} decode --model {MODEL} --lm {SMALL_LM} {options}"
        run(f"{command} {DEV}/audio/{next(iter(SAID))}.flac")
        ours = run(f"{command} {DEV}/mfcc.ark > {work}/heard")
        row(
            f"`decode {options.replace(str(FULL_LM), 'FULL')}`",
            "",
            f"{ours}, {wer(work / 'heard')}",
        )


def kaldi_words(ctm):
    """Each word's start and end, from a CTM of phones with word positions."""
    names, times = read_symbols(MODEL / "phones.txt"), {}
    for id, _, start, length, phone in map(str.split, ctm.splitlines()):
        times.setdefault(id, []).extend(
            [float(start)] * names[int(phone)].endswith(("_B", "_S"))
            + [float(start) + float(length)] * names[int(phone)].endswith(("_E", "_S"))
        )
    return times


def alignment(work):
    known = set(read_symbols(work / "kaldi/words.txt"))
    ids = [id for id, words in SAID.items() if known.issuperset(words)]
    kaldi_features(work)
    (work / "ids").write_text("\n".join(ids))
    run(
        f"grep -Ff {work}/ids {work}/final.scp > {work}/known.scp; copy-feats scp:<(copy-feats ark:{DEV}/mfcc.ark ark,scp:{work}/raw.ark,- | grep -Ff {work}/ids) ark:{work}/known.ark"
    )
    run(f"xzcat {MODEL}/lang/L_disambig.fst.xz > {work}/L.fst")
    kaldi = run(
        f"gmm-align --transition-scale=1 --self-loop-scale=0.1 --acoustic-scale={1 / 13} --beam=10 --retry-beam=40 --read-disambig-syms={MODEL}/lang/disambig.int "
        f"{MODEL}/tree {MODEL}/final.mdl {work}/L.fst scp:{work}/known.scp {kaldi_transcripts(work, ids)} ark:{work}/alignments"
    )
    theirs = kaldi_words(
        run(f"ali-to-phones --ctm-output {MODEL}/final.mdl ark:{work}/alignments -").stdout
    )
    command = f"{WFSTASR} align {work}/known.ark --text {DEV}/text --model {MODEL}"
    run(command)
    ours, aligner = run(command), wfstasr.Aligner(model=MODEL)
    list(aligner.align_all(work / "known.ark", DEV / "text"))
    results, seconds = timed(list, aligner.align_all(work / "known.ark", DEV / "text"))
    gaps = np.concatenate(
        [
            np.subtract([t for w in r.words for t in (w.start, w.end)], theirs[r.id])
            for r in results
            if r.id in theirs
        ]
    )
    row(
        f"`align`, {len(ids)} utterances",
        kaldi,
        ours,
        f"{faster(kaldi.seconds, ours.seconds)}; {100 * np.mean(np.abs(gaps) < 0.0201):.1f}% of boundaries within 20 ms",
    )
    row("`align_all` in Python", "", f"{seconds:.3g} s", faster(kaldi.seconds, seconds))


def hour(work):
    audio = recordings()
    copies = round(3600 * RATE / sum(map(len, audio.values())) + 0.5)
    samples = np.concatenate(list(audio.values()) * copies)
    soundfile.write(work / "hour.wav", samples, RATE)
    (work / "hour.txt").write_text(
        "".join(" ".join(words) + "\n" for words in SAID.values()) * copies
    )
    minutes = f"{len(samples) / RATE / 60:.0f} minutes"
    row(
        f"`align`, one file of {minutes}",
        "",
        run(f"{WFSTASR} align {work}/hour.wav --model {MODEL}"),
    )
    ours = run(f"{WFSTASR} decode {work}/hour.wav --graph {work}/static")
    row(
        "`decode`, the same file",
        "",
        f"{ours}, {wer(transcripts(ours.stdout), {'hour': (work / 'hour.txt').read_text()})}",
    )


def streaming(work):
    recognizer, heard, waits = wfstasr.Recognizer(graph=work / "static"), {}, []
    recognizer.stream(RATE, pause=None).feed(np.zeros(4 * RATE))
    recognizer.decode(DEV / f"audio/{next(iter(SAID))}.flac")
    for id, samples in recordings().items():
        stream, results = recognizer.stream(RATE), []
        for chunk in np.array_split(samples, len(samples) // 800):
            ended, seconds = timed(stream.feed, chunk)
            results += ended
            waits += [seconds] * bool(ended)
        ended, seconds = timed(stream.finish)
        heard[id] = " ".join(result.text for result in results + ended)
        waits.append(seconds)
    row(
        "Streaming in chunks of 50 ms",
        f"batch {wer(recognizer.decode_all(DEV))}",
        wer(heard),
        f"final result after {1000 * np.median(waits):.0f} ms (median), {1000 * max(waits):.0f} ms (longest)",
    )


def ten_hours(work):
    stream = wfstasr.Recognizer(graph=work / "static").stream()
    frames = np.concatenate([u.load() for u in Inputs().utterances([DEV / "mfcc.ark"])])
    for number in range(1, 11):
        started = time.perf_counter()
        for at in range(0, 360_000, 50):
            stream.feed(frames.take(range(at, at + 50), axis=0, mode="wrap"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        row(
            f"Hour {number} of one stream",
            "",
            f"{time.perf_counter() - started:.1f} s, {peak:.0f} MB",
        )


if __name__ == "__main__":
    main(__doc__, [ten_hours, lattices, rescoring, alignment, hour, streaming], ["gmm-align"])
