"""G2P beside Phonetisaurus, words recognised through G2P, and the effect of the English rules."""

import collections
import random
import sys

from harness import (
    DEV,
    FULL_LM,
    MODEL,
    ROOT,
    SHARED,
    SMALL_LM,
    WFSTASR,
    faster,
    main,
    row,
    run,
    timed,
    transcripts,
    wer,
)

import wfstasr
from wfstasr.evaluation.edits import align_sentences

DATA = SHARED / "data/g2p"


def errors(output):
    """Word and phone error, each word against its closest reference."""
    references, guesses = collections.defaultdict(list), {}
    for word, *phones in map(str.split, (DATA / "test.dict").read_text().splitlines()):
        references[word].append(phones)
    for word, *phones in map(str.split, output.splitlines()):
        guesses.setdefault(word, phones)
    pairs = [(word, phones) for word, listed in references.items() for phones in listed]
    closest = {}
    for (word, phones), edits in zip(
        pairs, align_sentences([(p, guesses.get(w, [])) for w, p in pairs])
    ):
        found = len(edits) - edits.count("C"), len(phones)
        closest[word] = min(closest.get(word, found), found)
    wrong, lengths = zip(*closest.values())
    return f"{100 * sum(map(bool, wrong)) / len(wrong):.2f}% of words, {100 * sum(wrong) / sum(lengths):.2f}% of phones"


def g2p(work):
    run(
        f"zcat {DATA}/train.dict.gz > {work}/train.dict; cut -d' ' -f1 {DATA}/test.dict | uniq > {work}/words; head -1 {work}/words > {work}/word"
    )
    peer = f"{sys.executable} -m phonetisaurus"
    run(
        f"{WFSTASR} g2p train {ROOT}/graphs/home.dict -o {work}/ours.g2p && {WFSTASR} g2p apply --g2p {work}/ours.g2p <<< on"
    )
    theirs = run(f"cd {work}; {peer} train --model theirs.fst train.dict")
    ours = run(f"{WFSTASR} g2p train {work}/train.dict -o {work}/ours.g2p")
    row("Training", theirs, ours, faster(theirs.seconds, ours.seconds))
    for name, what in (("word", "one word"), ("words", "12,488 words")):
        theirs = run(f"{peer} predict --model {work}/theirs.fst < {work}/{name}")
        ours = run(f"{WFSTASR} g2p apply --g2p {work}/ours.g2p < {work}/{name}")
        row(f"Predicting {what}", theirs, ours, faster(theirs.seconds, ours.seconds))
    row("Errors", errors(theirs.stdout), errors(ours.stdout))
    _, seconds = timed(
        wfstasr.Pronouncer.of_g2p(work / "ours.g2p").pronounce, (work / "words").read_text().split()
    )
    row(
        "The same words through `Pronouncer` in Python",
        "",
        f"{seconds:.3g} s",
        faster(theirs.seconds, seconds),
    )


def removed(work):
    """G2P is trained without the removed words, which the shipped model has seen."""
    said = transcripts((DEV / "text").read_text())
    lines = (MODEL / "lexicon.txt").read_text().splitlines()
    spoken = sorted(
        {word for text in said.values() for word in text.split()}
        & {line.split()[0] for line in lines}
    )
    gone = set(random.Random(0).sample(spoken, 200))
    (work / "fewer.dict").write_text(
        "".join(f"{line}\n" for line in lines if line.split()[0] not in gone)
    )
    run(f"{WFSTASR} g2p train {work}/fewer.dict -o {work}/fewer.g2p")
    cells = []
    for options in ("", f"--lexicon {work}/fewer.dict --g2p {work}/fewer.g2p"):
        heard = transcripts(
            run(
                f"{WFSTASR} decode {DEV}/mfcc.ark --model {MODEL} --lm {FULL_LM} --jobs 2 {options}"
            ).stdout
        )
        pairs = [(said[id].split(), heard[id].split()) for id in said]
        fates = [
            (word, edit)
            for (words, _), edits in zip(pairs, align_sentences(pairs))
            for word, edit in zip(words, edits.replace("I", ""))
            if word in gone
        ]
        right = [word for word, edit in fates if edit == "C"]
        cells.append(
            f"{len(set(right))} words heard right at least once; {len(right)} of {len(fates)} occurrences; {wer(heard)}"
        )
    row("200 words: with the full lexicon, then through G2P", *cells)


def rules(work):
    for name, sources, data in (
        ("`kaldi-tri`", f"--model {MODEL}", DEV / "mfcc.ark"),
        ("English model", "", DEV),
    ):
        cells = []
        for options in ("", "--rules english"):
            built = run(
                f"{WFSTASR} build --static {sources} {options} --lm {SMALL_LM} -o {work}/graph",
                WFSTASR_CACHE=work / "rules-cache",
            )
            decoded = run(f"{WFSTASR} decode {data} --graph {work}/graph")
            size = (work / "graph").stat().st_size / 1e6
            cells.append(
                f"{wer(transcripts(decoded.stdout))} in {decoded.seconds:.3g} s; {size:.0f} MB, built in {built.seconds:.3g} s"
            )
        row(f"{name}, static, small LM: without, then with the English rules", *cells)


if __name__ == "__main__":
    main(__doc__, [g2p, removed, rules])
