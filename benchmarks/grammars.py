"""Command grammars and keyword spotting with the English model, beside PocketSphinx."""

import collections
import json
import random
import statistics
import time

import pocketsphinx
import soundfile
from harness import DEV, ROOT, SHARED, WFSTASR, faster, main, row, run, timed, transcripts, wer

import wfstasr

COMMANDS = SHARED / "data/commands"
INSIDE, OUTSIDE, GRAMMAR = (
    COMMANDS / name for name in ("in-grammar", "out-of-grammar", "commands.gram")
)


def through_pocketsphinx(decoder, folder, read):
    found = {}
    for id, name in transcripts((folder / "wav.scp").read_text()).items():
        decoder.start_utt()
        decoder.process_raw(
            soundfile.read(folder / name, dtype="int16")[0].tobytes(), full_utt=True
        )
        decoder.end_utt()
        found[id] = read(decoder)
    return found


def commands(work):
    decoder = pocketsphinx.Decoder(lm=None, bestpath=False, loglevel="FATAL")
    if not decoder.lookup_word("rubout"):
        decoder.add_word("rubout", "R AH B AW T")
    decoder.add_jsgf_file("commands", str(GRAMMAR))
    decoder.activate_search("commands")
    theirs, seconds = timed(
        through_pocketsphinx, decoder, INSIDE, lambda d: d.hyp().hypstr if d.hyp() else ""
    )
    run(f"{WFSTASR} decode {ROOT}/examples/kitchen.wav --grammar {GRAMMAR}")
    runs = [
        run(f"{WFSTASR} decode {folder} --grammar {GRAMMAR} --format json")
        for folder in (INSIDE, OUTSIDE)
    ]
    inside, outside = ([json.loads(line) for line in each.stdout.splitlines()] for each in runs)
    said = transcripts((INSIDE / "text").read_text())
    right = [result for result in inside if result["guess"] == said[result["id"]]]
    row(
        "In grammar, rejection off",
        f"{wer(theirs, INSIDE)}, {sum(theirs[id] == said[id] for id in said)} of {len(said)} right",
        f"{wer({r['id']: r['guess'] for r in inside}, INSIDE)}, {len(right)} of {len(said)} right",
    )
    row(
        "Time in grammar; ours is the whole command, with rejection",
        f"{seconds:.3g} s",
        runs[0],
        faster(seconds, runs[0].seconds),
    )
    recognizer = wfstasr.Recognizer(grammar=GRAMMAR)
    _, ours = timed(list, recognizer.decode_all(INSIDE))
    row("The same in Python", "", f"{ours:.3g} s", faster(seconds, ours))
    accepted, rejected = sum(r["accepted"] for r in outside), sum(not r["accepted"] for r in right)
    row(
        "Default threshold",
        "",
        f"accepts {accepted} of {len(outside)} others",
        f"rejects {rejected} of {len(right)} right commands",
    )


def live(work):
    recognizer, chooser = wfstasr.Recognizer(grammar="yesno"), random.Random(0)
    words = [word for word in wfstasr.Pronunciations().lexicon.words if word.isalpha()]
    recognizer.decode(ROOT / "examples/kitchen.wav")

    def switch():
        own = chooser.sample(words, 100)
        verbs, things = " | ".join(own[:20]), " | ".join(own[20:])
        (work / "new.gram").write_text(
            f"#JSGF V1.0; grammar g; public <r> = ({verbs}) {{verb}} ({things})+;"
        )
        return timed(recognizer.use, grammar=work / "new.gram")[1]

    row(
        "Switch to a new grammar of 100 words",
        "",
        f"{1000 * statistics.median(switch() for _ in range(9)):.3g} ms",
    )
    recognizer.use(
        grammar="#JSGF V1.0; grammar g; public <r> = call <name> {name} [at home]; <name> = <VOID>;"
    )
    for length in (1, 2):
        names = [" ".join(chooser.sample(words, length)) for _ in range(10_000)]
        _, seconds = timed(recognizer.fill, "name", names)
        _, first = timed(recognizer.decode, ROOT / "examples/kitchen.wav")
        row(
            f"Fill a slot with 10,000 known names of {length} word{'s' * (length > 1)}",
            "",
            f"{seconds:.3g} s",
            f"the next decode takes {first:.2g} s",
        )


def keywords(work):
    """A trial is a keyword and an utterance, scored by the keyword's best hit in it."""
    said = {id: set(text.split()) for id, text in transcripts((DEV / "text").read_text()).items()}
    lexicon, counts = (
        wfstasr.Pronunciations().lexicon,
        collections.Counter(w for words in said.values() for w in words),
    )
    chosen = sorted(
        w
        for w, n in counts.items()
        if n >= 2 and lexicon.lookup(w) and lexicon.lookup(w)[0][0].count(" ") >= 4
    )

    def equal_error_rate(scores):
        trials = [(scores[id].get(word, 0.0), word in said[id]) for id in said for word in chosen]
        sides = ([score for score, is_said in trials if is_said == side] for side in (True, False))
        return f"equal error rate {wfstasr.fit_threshold(*sides).equal_error_rate:.1f}%"

    def best(hits):
        return dict(sorted(hits, key=lambda hit: hit[1]))

    (work / "keywords").write_text("".join(f"{word} /1e-50/\n" for word in chosen))
    decoder = pocketsphinx.Decoder(lm=None, kws=str(work / "keywords"), loglevel="FATAL")
    theirs, seconds = timed(
        through_pocketsphinx,
        decoder,
        DEV,
        lambda d: best((s.word.strip(), s.prob) for s in d.seg() or ()),
    )
    started = time.perf_counter()
    ours = {
        r.id: best((w.word, w.confidence) for w in r.words)
        for r in wfstasr.KeywordSpotter(chosen, threshold=0).spot(DEV)
    }
    own_seconds = time.perf_counter() - started
    row(
        f"Spotting {len(chosen)} keywords",
        f"{equal_error_rate(theirs)}, {seconds:.3g} s",
        f"{equal_error_rate(ours)}, {own_seconds:.3g} s",
        faster(seconds, own_seconds),
    )


if __name__ == "__main__":
    main(__doc__, [commands, live, keywords])
