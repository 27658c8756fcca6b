"""Lazy graphs with the full LM, swapping, adding words and training, beside Kaldi and OpenGrm."""

import itertools
import shutil
import statistics

from harness import (
    FULL_LM,
    MODEL,
    ROOT,
    SHARED,
    SMALL_LM,
    WFSTASR,
    faster,
    kaldi_features,
    main,
    row,
    run,
    timed,
    wer,
)

import wfstasr

SHORT_FILE = ROOT / "examples/kitchen.wav"


def build(work):
    kaldi = run(f"{SHARED}/peers/kaldi-graph {FULL_LM} {work}/kaldi-full")
    row(
        "Kaldi's HCLG, full LM",
        f"{kaldi}, {(work / 'kaldi-full/HCLG.fst').stat().st_size / 1e6:.0f} MB on disk",
        "",
    )
    ours = run(
        f"{WFSTASR} build --static --model {MODEL} --lm {FULL_LM} -o {work}/static-full",
        WFSTASR_CACHE=work / "unused",
    )
    row(
        "Static graph, full LM",
        "",
        f"{ours}, {(work / 'static-full').stat().st_size / 1e6:.0f} MB on disk",
        faster(kaldi.seconds, ours.seconds),
    )


def first(work):
    command = f"{WFSTASR} decode {SHORT_FILE} --model {MODEL} --lm {FULL_LM}"
    for name in ("empty", "no-kernels"):
        shutil.rmtree(work / name, ignore_errors=True)
    run(command)
    row(
        "ARPA text to first transcript, empty cache", "", run(command, WFSTASR_CACHE=work / "empty")
    )
    shutil.rmtree(work / "empty")
    row(
        "The same, compiling kernels too",
        "",
        run(command, WFSTASR_CACHE=work / "empty", NUMBA_CACHE_DIR=work / "no-kernels"),
    )
    row("The same, with everything cached", "", run(command))
    run(f"{WFSTASR} build --model {MODEL} --lm {FULL_LM} -o {work}/lazy-full")
    row("Lazy graph on disk", "", f"{(work / 'lazy-full').stat().st_size / 1e6:.0f} MB")


def swap(work):
    recognizer = wfstasr.Recognizer(confidence=False, model=MODEL, lm=SMALL_LM)
    recognizer.use("full", lm=FULL_LM)
    recognizer.decode(SHORT_FILE)

    def median(*arguments, **options):
        return f"{1000 * statistics.median(timed(recognizer.use, *arguments, **options)[1] for _ in range(7)):.3g} ms"

    row("Swap to the full LM, from the cache on disk", "", median(lm=FULL_LM))
    row("Swap to the full LM, loaded by name", "", median("full"))
    sounds = itertools.product(
        ["B", "K", "S", "T", "Z"], ["AA", "IY", "UW", "EH", "OY"], ["L", "M", "SH", "V"]
    )
    words = {"".join(s).lower() + "ix": " ".join(s) + " IH K S" for s in sounds}
    _, seconds = timed(recognizer.add_words, words)
    row(f"Add {len(words)} words to the full lexicon and LM", "", f"{seconds:.3g} s")


def lazy(work):
    kaldi_features(work)
    run(f"gmm-compute-likes {MODEL}/final.mdl ark:{work}/final.ark ark:{work}/all-likes.ark")
    found = {}
    for static in (True, False):
        recognizer = wfstasr.Recognizer(confidence=False, model=MODEL, lm=SMALL_LM, static=static)
        wfstasr.Recognizer(confidence=False, graph=recognizer.graph).decode(SHORT_FILE)
        results, seconds = timed(list, recognizer.decode_all(work / "all-likes.ark", scores=True))
        found[static] = seconds, f"{seconds:.3g} s, {wer(results)}"
    row(
        "Search alone, small LM: static, then lazy from a cold start",
        found[True][1],
        found[False][1],
        f"{found[False][0] / found[True][0]:.2f} times as long",
    )


def train(work):
    full = wfstasr.ngram.read(FULL_LM)
    sentences, words = [], 0
    for sentence in filter(None, wfstasr.ngram.sample(full, 10**7, seed=0)):
        sentences.append(sentence)
        words += sentence.count(" ") + 1
        if words >= 10_200_000:
            break
    cut = len(sentences) // 51
    for name, part in (
        ("test", sentences[:cut]),
        ("large", sentences[cut:]),
        ("small", sentences[-1000:]),
    ):
        (work / name).write_text("\n".join(part) + "\n")
    run(f"{WFSTASR} lm train {work}/small -o {work}/ours.arpa")
    for name in ("small", "large"):
        peer = run(
            f"cd {work}; ngramsymbols {name} > symbols; farcompilestrings --fst_type=compact --symbols=symbols --keep_symbols {name} | "
            "ngramcount --order=3 | ngrammake --method=kneser_ney --bins=3 | ngramprint --ARPA > theirs.arpa"
        )
        ours = run(f"{WFSTASR} lm train {work}/{name} --order 3 -o {work}/ours.arpa")
        theirs, own = (
            wfstasr.ngram.perplexity(work / lm, work / "test", raw=True)
            for lm in ("theirs.arpa", "ours.arpa")
        )
        row(
            f"Kneser-Ney trigram on {len((work / name).read_text().split()):,} words, beside OpenGrm",
            f"{peer}, perplexity {theirs.perplexity:.2f}",
            f"{ours}, perplexity {own.perplexity:.2f}",
            faster(peer.seconds, ours.seconds),
        )


if __name__ == "__main__":
    main(
        __doc__,
        [build, first, swap, lazy, train],
        ["gmm-decode-faster", "ngrammake"],
    )
