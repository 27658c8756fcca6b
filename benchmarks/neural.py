"""CTC decoding and hotwords with wav2vec2's scores, beside pyctcdecode and flashlight."""

import logging
import math
import statistics

import numpy as np
import soundfile
from harness import (
    DEV,
    FULL_LM,
    LOGPROBS,
    MODEL,
    SHARED,
    SMALL_LM,
    TOKENS,
    WFSTASR,
    Wav2Vec2,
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
from wfstasr.formats.tokens import read_tokens

SAID = transcripts((DEV / "text").read_text().lower())
SCORES = {id: scores.astype(np.float32) for id, scores in np.load(LOGPROBS).items()}
NAMES = [name.lower() for name in read_tokens(TOKENS)]
LINES = [line.split("\t") for line in (DEV / "hotwords.tsv").read_text().splitlines()]
RARE = {id: set(rare.split()) for id, rare, _ in LINES}
BIAS = {id: listed.split() for id, _, listed in LINES}


def plain_arpa(work):
    if not (work / "full.arpa").exists():
        run(f"xzcat {FULL_LM} > {work}/full.arpa")
    return str(work / "full.arpa")


def pyctcdecode(work):
    from pyctcdecode import build_ctcdecoder

    return timed(build_ctcdecoder, NAMES, plain_arpa(work))


def flashlight(work):
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    words = [w for w in wfstasr.ngram.read(SMALL_LM).words if set(w) <= set(NAMES)] + ["<unk>"]
    lm, space = KenLM(plain_arpa(work), Dictionary(words)), NAMES.index("|")
    trie, start = fl.Trie(len(NAMES), space), lm.start(False)
    for n, word in enumerate(words[:-1]):
        trie.insert([*map(NAMES.index, word), space], n, lm.score(start, n)[1])
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(
        50, len(NAMES), 50, 1, 0, -math.inf, 0, False, fl.CriterionType.CTC
    )
    decoder = fl.LexiconDecoder(options, trie, lm, space, 0, len(words) - 1, [], False)
    return lambda s: " ".join(
        words[n] for n in decoder.decode(s.ctypes.data, *s.shape)[0].words if n >= 0
    )


def recognizer(lm=FULL_LM, **options):
    return wfstasr.Recognizer(model=wfstasr.ctc_model(TOKENS), lm=lm, confidence=False, **options)


def our_decoder(lm=FULL_LM, **options):
    asr = recognizer(lm, **options)
    return lambda scores: asr.decode(scores, scores=True).text


def best_of_three(make):
    """Each with a new decoder, so that none gains from what it has cached."""
    runs = [timed(lambda d: {id: d(s) for id, s in SCORES.items()}, make()) for _ in range(3)]
    return min(runs, key=lambda each: each[1])


def decode(work):
    command = f"{WFSTASR} decode {LOGPROBS} --scores --tokens {TOKENS} --lm {plain_arpa(work)}"
    run(command)
    first = run(command, WFSTASR_CACHE=work / "no-ctc-parts")
    (peer, peer_load), (other, other_load) = pyctcdecode(work), timed(flashlight, work)
    heard, seconds = best_of_three(our_decoder)
    for name, decoder in (("pyctcdecode", peer.decode), ("flashlight", other)):
        theirs, peer_seconds = best_of_three(lambda decoder=decoder: decoder)
        row(
            f"CTC search, full LM, beside {name}",
            f"{peer_seconds:.3g} s, {wer(theirs)}",
            f"{seconds:.3g} s, {wer(heard)}",
            faster(peer_seconds, seconds),
        )
    row(
        "Loading the LM",
        f"pyctcdecode {peer_load:.3g} s, flashlight {other_load:.3g} s",
        f"{timed(recognizer)[1]:.2g} s from the cache",
    )
    row("The whole command", "", run(command), f"with an empty cache {first}")
    heard, seconds = best_of_three(lambda: our_decoder(None))
    row("No LM", "", f"{seconds:.3g} s, {wer(heard)}")


def split_errors(heard):
    """Errors in the rare words that were spoken or listed, and in the others."""
    counts = {True: 0, False: 0}
    pairs = {id: (SAID[id].split(), text.lower().split()) for id, text in heard.items()}
    for (id, (said, got)), edits in zip(pairs.items(), align_sentences(list(pairs.values()))):
        said, got = iter(said), iter(got)
        for edit in edits:
            word, other = next(said) if edit != "I" else None, next(got) if edit != "D" else None
            counts[word in RARE[id] if word else other in BIAS[id]] += edit != "C"
    return counts[True], counts[False]


def change(before, after):
    (rare, rest), (new_rare, new_rest) = split_errors(before), split_errors(after)
    return f"rare {rare} to {new_rare} ({100 * (new_rare / rare - 1):+.0f}%), others {rest} to {new_rest}"


def hotwords(work):
    asr, peer = recognizer(), pyctcdecode(work)[0]

    def both(decode):
        before = {id: decode(id, None) for id in SCORES}
        after, seconds = timed(lambda: {id: decode(id, BIAS[id]) for id in SCORES})
        return f"{change(before, after)}, {seconds:.3g} s"

    row(
        "Errors with each utterance's hotwords, beside pyctcdecode",
        both(lambda id, listed: peer.decode(SCORES[id], hotwords=listed)),
        both(lambda id, listed: asr.decode(SCORES[id], scores=True, hotwords=listed).text),
    )
    frame = next(iter(SCORES.values()))[:1]
    times = [
        timed(asr.decode, frame, scores=True, hotwords=listed[:100])[1] for listed in BIAS.values()
    ]
    row("Setting 100 hotwords", "", f"{1000 * statistics.median(times):.2g} ms")
    asr = wfstasr.Recognizer(model=MODEL, lm=SMALL_LM, confidence=False)
    row(
        "The same lists with kaldi-tri and the small LM",
        "",
        both(lambda id, listed: asr.decode(DEV / f"audio/{id}.flac", hotwords=listed).text),
    )


def commands(work):
    network, folder = Wav2Vec2(work), SHARED / "data/commands"
    asr = wfstasr.Recognizer(model=network.model, grammar=folder / "commands.gram")

    def results(part):
        return {
            id: asr.decode(
                network(soundfile.read(folder / part / name, dtype="float32")[0]), scores=True
            )
            for id, name in transcripts((folder / part / "wav.scp").read_text()).items()
        }

    inside, outside = results("in-grammar"), results("out-of-grammar")
    said = transcripts((folder / "in-grammar/text").read_text())
    right = [result for id, result in inside.items() if result.guess == said[id]]
    row(
        "Commands with wav2vec2",
        "",
        f"{wer({id: r.guess for id, r in inside.items()}, folder / 'in-grammar')}, {len(right)} of {len(said)} right",
        f"accepts {sum(r.accepted for r in outside.values())} of {len(outside)} others; "
        f"rejects {sum(not r.accepted for r in right)} of the right",
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [decode, hotwords, commands])
