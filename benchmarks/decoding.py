"""Static graphs with the small LM, beside Kaldi."""

from harness import (
    DEV,
    KALDI_SEARCH,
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
    transcripts,
    wer,
)

import wfstasr
from wfstasr.formats.openfst import read_symbols

SHORT_FILE = ROOT / "examples/kitchen.wav"


def build(work):
    kaldi = run(f"{SHARED}/peers/kaldi-graph {SMALL_LM} {work}/kaldi")
    command = f"{WFSTASR} build --static --model {MODEL} --lm {SMALL_LM} -o {work}/static"
    first = run(command, NUMBA_CACHE_DIR=work / "no-kernels", WFSTASR_CACHE=work / "no-parts")
    run(f"{WFSTASR} decode {SHORT_FILE} --model {MODEL} --lm {ROOT}/lm/home.arpa")
    ours = run(command, WFSTASR_CACHE=work / "no-parts-either")
    row("Graph build", kaldi, ours, faster(kaldi.seconds, ours.seconds))
    row("The same, compiling kernels first", "", first, faster(kaldi.seconds, first.seconds))
    sizes = [
        f"{(work / name).stat().st_size / 1e6:.0f} MB" for name in ("kaldi/HCLG.fst", "static")
    ]
    row("Graph file (ours holds the model too)", *sizes)


def search(work):
    kaldi_features(work)
    run(
        f"awk 'NR % 5 == 1' {work}/final.scp | gmm-compute-likes {MODEL}/final.mdl scp:- ark:{work}/likes.ark"
    )
    kaldi = run(
        f"decode-faster-mapped {KALDI_SEARCH} {MODEL}/final.mdl {work}/kaldi/HCLG.fst "
        f"ark:{work}/likes.ark ark,t:-"
    )
    recognizer = wfstasr.Recognizer(confidence=False, graph=work / "kaldi", model=MODEL)
    recognizer.decode(SHORT_FILE)
    _, seconds = timed(list, recognizer.decode_all(work / "likes.ark", scores=True))
    row(
        "Search alone on Kaldi's HCLG, every fifth utterance, scores read from a file",
        f"{kaldi.seconds:.3g} s",
        f"{seconds:.3g} s",
        faster(kaldi.seconds, seconds),
    )
    command = run(
        f"{WFSTASR} decode {work}/likes.ark --scores --graph {work}/kaldi --model {MODEL}"
    )
    row(
        "The same as a command, with start-up",
        kaldi,
        command,
        faster(kaldi.seconds, command.seconds),
    )


def decode(work):
    kaldi = run(
        f"gmm-decode-faster {KALDI_SEARCH} {MODEL}/final.mdl {work}/kaldi/HCLG.fst "
        f"ark:{kaldi_features(work)} ark,t:-"
    )
    theirs = transcripts(kaldi.stdout, read_symbols(work / "kaldi/words.txt"))
    ours = run(f"{WFSTASR} decode {DEV}/mfcc.ark --graph {work}/kaldi --model {MODEL}")
    heard = transcripts(ours.stdout)
    same = sum(heard[id] == text for id, text in theirs.items())
    row(
        "`decode` from features, Kaldi's HCLG",
        f"{kaldi}, {wer(theirs)}",
        f"{ours}, {wer(heard)}",
        f"{faster(kaldi.seconds, ours.seconds)}; {same} of {len(theirs)} transcripts identical",
    )


def score(work):
    lines = (SHARED / "data/libri-train/text").read_text().splitlines()
    for copies in (1, 10):
        said = [
            (f"s{n}-{id}", words) for n in range(copies) for id, *words in map(str.split, lines)
        ]
        heard = [(id, [w for i, w in enumerate(words) if i % 7]) for id, words in said]
        for name, rows in (("said", said), ("heard", heard)):
            (work / name).write_text("".join(f"{' '.join(words)} ({id})\n" for id, words in rows))
        peer = run(f"sclite -r {work}/said trn -h {work}/heard trn -i rm -o sum stdout")
        ours = run(f"{WFSTASR} score {work}/said {work}/heard")
        count = sum(len(words) for _, words in said)
        row(
            f"`score`, {count:,} words, beside sclite",
            peer,
            ours,
            faster(peer.seconds, ours.seconds),
        )


if __name__ == "__main__":
    main(__doc__, [build, search, decode, score], ["gmm-decode-faster", "sclite"])
