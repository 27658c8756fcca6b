"""Parakeet TDT v3: beside Transformers, and with grammars, the full LM and hotwords.

Words are compared without case or punctuation, and numerals count as errors.
The defaults were chosen on the even ones of libri-dev.
"""

import logging
import random
import sys
import time
from collections import Counter
from functools import cache
from unittest import mock

from harness import (
    DEV,
    FULL_LM,
    ROOT,
    SHARED,
    WFSTASR,
    chosen,
    data_folder,
    faster,
    files_of,
    main,
    row,
    run,
    transcripts,
)
from neural import BIAS, RARE, SAID, change
from neural_trials import COFFEE, RATE, coffee_audio, coffee_orders, samples_of
from written import errors, plain, time_errors, within_100_ms

import wfstasr
from wfstasr.acoustic.letters import word_letters

MODEL = "nvidia/parakeet-tdt-0.6b-v3"
PEER_EVERY = 10  # the peer is too slow for a whole set
PEER = """
import sys, time, soundfile, transformers

processor = transformers.AutoProcessor.from_pretrained(sys.argv[1])
model = transformers.ParakeetForTDT.from_pretrained(sys.argv[1]).eval()
started = time.process_time()
for id, path in map(str.split, open(sys.argv[2])):
    inputs = processor(soundfile.read(path, dtype="float32")[0], sampling_rate=16000)
    tokens = model.generate(**inputs).sequences
    print(id, processor.batch_decode(tokens, skip_special_tokens=True)[0])
print(time.process_time() - started, file=sys.stderr)
"""


@cache
def model():
    return wfstasr.load_model(MODEL)


class Comparison:
    """Decodes clips in several ways. Each is encoded once, and every way is charged for that."""

    def __init__(self, **recognizers):
        self._recognizers = {"greedy": wfstasr.Recognizer(model=model())} | recognizers
        self.results = {name: {} for name in self._recognizers}
        self._seconds = Counter()
        self._duration = 0
        for asr in self._recognizers.values():  # this loads the kernels
            asr.decode(ROOT / "examples/kitchen.wav")

    def add(self, id, samples, **hotwords):
        kind = type(model().predictor)
        begin, encoded = kind.begin, {}

        def begin_once(predictor, window):
            key = window.tobytes()
            if key in encoded:
                self._seconds[name] += encoded[key][1]
            else:
                started = time.process_time()
                encoded[key] = begin(predictor, window), time.process_time() - started
            return encoded[key][0]

        with mock.patch.object(kind, "begin", begin_once):
            for name, asr in self._recognizers.items():
                started = time.process_time()
                result = asr.decode(samples, sample_rate=RATE, hotwords=hotwords.get(name))
                self._seconds[name] += time.process_time() - started
                self.results[name][id] = result
        self._duration += len(samples) / RATE

    def texts(self, name):
        return {id: plain(result.text) for id, result in self.results[name].items()}

    def speed(self):
        return f"{self._seconds['greedy'] / self._duration:.3f} s a second"

    def more_time(self, name):
        return f"{100 * (self._seconds[name] / self._seconds['greedy'] - 1):+.0f}% time"


def speed(work):
    """Whole commands, and then the decoding alone."""
    files = dict([*files_of(DEV).items()][::PEER_EVERY])
    data = data_folder(work / "tdt-data", files)
    (work / "tdt_peer.py").write_text(PEER)
    asr = wfstasr.Recognizer(model=model())  # this prepares the model
    asr.decode(ROOT / "examples/kitchen.wav")
    theirs = run(f"{sys.executable} {work}/tdt_peer.py {MODEL} {data}/wav.scp")
    ours = run(f"{WFSTASR} decode {data} --model {MODEL}")
    row(
        f"Parakeet TDT, no G, {len(files)} utterances",
        f"Transformers: {theirs}, {errors(transcripts(theirs.stdout))}",
        f"{ours}, {errors(transcripts(ours.stdout))}",
        faster(theirs.seconds, ours.seconds),
    )
    started = time.process_time()
    duration = sum(asr.decode(path).duration for path in files.values())
    seconds, peer_seconds = time.process_time() - started, float(theirs.stderr.split()[-1])
    row(
        "The same, without loading",
        f"{peer_seconds / duration:.3f} s a second",
        f"{seconds / duration:.3f} s a second",
        faster(peer_seconds, seconds),
    )


def thousand_hotwords():
    """All the rare words of libri-dev, and distractors."""
    rare = set().union(*RARE.values())
    others = sorted(set().union(*BIAS.values()) - rare)
    return sorted(rare) + random.Random(0).sample(others, 1000 - len(rare))


def libri_dev(work):
    aligner, thousand, gaps = wfstasr.Aligner(), thousand_hotwords(), []
    ways = Comparison(
        lm=wfstasr.Recognizer(model=model(), lm=FULL_LM),
        listed=wfstasr.Recognizer(model=model()),
        thousand=wfstasr.Recognizer(model=model()),
    )
    for id, path in files_of(DEV).items():
        ways.add(id, samples_of(path), listed=BIAS[id], thousand=thousand)
        gaps += time_errors(ways.results["greedy"][id].words, aligner.align(path, SAID[id]).words)
    own = ways.texts("greedy")
    row("Parakeet TDT, no G", "", f"{errors(own)}, {ways.speed()}")
    row("With the full LM", "", errors(ways.texts("lm")), ways.more_time("lm"))
    for name, what in (("listed", "each utterance's"), ("thousand", "1,000")):
        row(f"Errors with {what} hotwords", "", change(own, ways.texts(name)), ways.more_time(name))
    row("Times within 100 ms", "", within_100_ms(gaps))


def phrases(work):
    """Other speech is each phrase against a third of the list that lacks it, and the other list."""
    folders = {language: SHARED / "data/phrases" / language for language in ("fr", "es")}
    said = {key: transcripts((path / "text").read_text("utf-8")) for key, path in folders.items()}
    for language, other in (("fr", "es"), ("es", "fr")):
        listed = sorted(set(said[language].values()))
        lists = {"whole": listed, "third": listed[::3], "foreign": list(said[other].values())}
        ways = Comparison(
            **{name: wfstasr.Recognizer(model=model(), grammar=lists[name]) for name in lists}
        )
        for id, path in files_of(folders[language]).items():
            ways.add(id, samples_of(path))
        whole, third, foreign = (ways.results[name] for name in lists)
        right = [word_letters(whole[id].text) == word_letters(said[language][id]) for id in whole]
        near = [third[id].accepted for id in third if said[language][id] not in lists["third"]]
        row(
            f"phrases/{language} as a list",
            "",
            f"{sum(right)} of {len(right)} right, {ways.more_time('whole')}",
            f"accepts {sum(near)} of {len(near)} phrases that a shorter list lacks "
            f"({ways.more_time('third')}), and the other language's list accepts "
            f"{sum(result.accepted for result in foreign.values())} ({ways.more_time('foreign')})",
        )


def coffee(work):
    orders = dict(chosen(coffee_orders()))
    ways = Comparison(grammar=wfstasr.Recognizer(model=model(), grammar=COFFEE))
    for id in orders:
        ways.add(id, coffee_audio(id))
    right = sum(r.accepted and r.slots == orders[id] for id, r in ways.results["grammar"].items())
    row("Parakeet TDT on coffee", "", f"{right} of {len(orders)} right", ways.more_time("grammar"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [speed, libri_dev, phrases, coffee], takes_part=True)
