"""Words from examples on the spoken digits, and time warping beside dtaidistance and librosa.

The defaults were chosen, and `fit` fits the confidence, on takes 0 to 9. So the figures are also
given for takes 10 to 19 alone.
"""

import logging
from functools import cache, partial
from unittest import mock

import numpy as np
import soundfile
import soxr
from harness import (
    SHARED,
    WFSTASR,
    data_folder,
    faster,
    main,
    row,
    run,
    store_weights,
    timed,
    transcripts,
    wer,
)
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import expit

import wfstasr
from wfstasr.lattice.confidence import Evidence

DIGITS = SHARED / "data/digits"
RATE = 8000
WORDS = "zero one two three four five six seven eight nine".split()
SPEAKERS = sorted(set(transcripts((DIGITS / "utt2spk").read_text()).values()))
ENROLLED, TESTED, UNSEEN = range(3), range(3, 20), range(10, 20)
SENTENCE_FEATURES = [
    "bias",
    "deficit a frame",
    "that of the worst word",
    "frames a word",
    "shortfall a frame",
    "gain",
    "log odds of the meaning",
]
RIGHT_COUNTS = 5  # times as much as all else, since a taught word is what is usually said


def file_of(speaker, word, take):
    return DIGITS / f"audio/{speaker}-{word}-{take:02}.flac"


@cache
def samples_of(speaker, word, take):
    return soundfile.read(file_of(speaker, word, take), dtype="float32")[0]


@cache
def other_sound(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, rate, RATE)


def excerpt(samples, length, random):
    start = random.integers(len(samples) - length)
    return samples[start : start + length]


def in_kitchen(samples, snr, random):
    """With half a second of the noise on either side."""
    noise = excerpt(other_sound(SHARED / "data/noise/kitchen.flac"), len(samples) + RATE, random)
    return np.pad(samples, RATE // 2) + noise * samples.std() / noise.std() * 10 ** (-snr / 20)


def string_of(speaker, words, takes, random):
    said = random.choice(words, random.integers(3, 8)).tolist()
    return " ".join(said), np.concatenate(
        [samples_of(speaker, w, random.choice(takes)) for w in said]
    )


def in_hiss(samples, snr, random):
    """With a second of it on either side."""
    noise = lfilter([1], [1, -0.8], random.standard_normal(len(samples) + 2 * RATE))
    return np.pad(samples, RATE) + noise * samples.std() / noise.std() * 10 ** (-snr / 20)


def taught(work, speaker, words=WORDS, takes=ENROLLED, room=np.asarray, **options):
    examples = {word: [room(samples_of(speaker, word, take)) for take in takes] for word in words}
    return wfstasr.train_templates(examples, work / "templates", sample_rate=RATE, **options).model


def heard(asr, samples):
    return asr.decode(samples, sample_rate=RATE).text


def isolated(work):
    """Each speaker's model is made and used by the command line."""
    results, seconds = {}, np.zeros(2)
    for speaker in SPEAKERS:
        enrolled, tested = (
            {file_of(speaker, w, t).stem: file_of(speaker, w, t) for w in WORDS for t in takes}
            for takes in (ENROLLED, TESTED)
        )
        data = data_folder(work / "enrolled", enrolled)
        (data / "text").write_text("".join(f"{id} {id.split('-')[1]}\n" for id in enrolled))
        making = run(f"{WFSTASR} templates {data} -o {work}/model")
        using = run(f"{WFSTASR} decode {data_folder(work / 'tested', tested)} --model {work}/model")
        results |= transcripts(using.stdout)
        seconds += making.seconds, using.seconds
    for takes in (TESTED, UNSEEN):
        own = {id: text for id, text in results.items() if int(id[-2:]) in takes}
        right = sum(text == id.split("-")[1] for id, text in own.items())
        rejected = sum(not text for text in own.values())
        row(f"Takes {takes[0]} to 19", "", f"{right} of {len(own)} right", f"{rejected} rejected")
    row("The commands, for one speaker", "", "{:.2f} s and {:.2f} s".format(*seconds / 3))


def unenrolled(work):
    random = np.random.default_rng(0)
    reading = sorted((SHARED / "data/libri-dev/audio").iterdir())[1::2]
    digits, others, noisy, hissing = [], [], [], []
    room = partial(in_hiss, snr=20, random=random)
    for speaker in SPEAKERS:
        for known, unknown in ((WORDS[::2], WORDS[1::2]), (WORDS[1::2], WORDS[::2])):
            asr = wfstasr.Recognizer(model=taught(work, speaker, known))
            digits += [heard(asr, samples_of(speaker, w, t)) for w in unknown for t in UNSEEN]
        asr = wfstasr.Recognizer(model=taught(work, speaker))
        others += [heard(asr, excerpt(other_sound(each), RATE, random)) for each in reading]
        noisy += [
            heard(asr, in_kitchen(samples_of(speaker, word, take), 20, random)) == word
            for word in WORDS
            for take in UNSEEN
        ]
        asr = wfstasr.Recognizer(model=taught(work, speaker, room=room))
        hissing += [heard(asr, room(samples_of(speaker, w, t))) == w for w in WORDS for t in UNSEEN]
    for name, texts in (("The speaker's other five digits", digits), ("Read speech", others)):
        row(name, "", f"{texts.count('')} of {len(texts)} rejected")
    row("In kitchen noise at 20 dB", "", f"{sum(noisy)} of {len(noisy)} right")
    row("Taught and tested in hiss at 20 dB", "", f"{sum(hissing)} of {len(hissing)} right")


def strings(work):
    random = np.random.default_rng(0)
    said, texts = {}, {}
    for speaker in SPEAKERS:
        asr = wfstasr.Recognizer(model=taught(work, speaker))
        for number in range(100):
            id = f"{speaker}-{number}"
            said[id], samples = string_of(speaker, WORDS, UNSEEN, random)
            texts[id] = heard(asr, samples)
    row("Strings of three to seven digits", "", wer(texts, said))


def settings(work):
    """Without rejection, which was fitted for the defaults."""
    choices = [
        {},
        *({"features": kind} for kind in ("filterbank", "fft", "lpc", "lpcc")),
        *({"distance": kind} for kind in ("euclidean", "cityblock")),
        {"steps": "itakura"},
        {"takes": [0]},
    ]
    for options in choices:
        right = 0
        for speaker in SPEAKERS:
            asr = wfstasr.Recognizer(model=taught(work, speaker, **options), threshold=0)
            right += sum(heard(asr, samples_of(speaker, w, t)) == w for w in WORDS for t in TESTED)
        row(str(options or "The defaults"), "", f"{right} of 510 right")


def matching(work):
    """All have the same twelve cepstra for every 10 ms."""
    import librosa
    from dtaidistance import dtw_ndim

    def cepstra(*key):
        options = {"n_mfcc": 13, "n_fft": 256, "hop_length": 80, "n_mels": 26}
        return librosa.feature.mfcc(y=samples_of(*key), sr=RATE, **options)[1:].T.copy()

    sets = [
        [[cepstra(speaker, w, t) for w in WORDS for t in takes] for takes in (TESTED, ENROLLED)]
        for speaker in SPEAKERS
    ]
    doubles = [[[each.astype(float) for each in part] for part in pair] for pair in sets]

    def peer():
        return [
            [[dtw_ndim.distance_fast(a, b) for b in known] for a in tests]
            for tests, known in doubles
        ]

    def ours():
        return [wfstasr.dtw_distances(*pair) for pair in sets]

    def summary(distances, seconds):
        nearest = np.argmin(distances, axis=-1) // len(ENROLLED)
        return f"{(nearest == np.arange(170) // len(TESTED)).sum()} right, {seconds:.3f} s"

    theirs, own = (min((timed(f) for _ in range(3)), key=lambda t: t[1]) for f in (peer, ours))
    row(
        "510 recordings to 30 templates", summary(*theirs), summary(*own), faster(theirs[1], own[1])
    )
    seconds = 0
    for speaker in SPEAKERS:
        asr = wfstasr.Recognizer(model=taught(work, speaker))
        frontend = asr.graph.model.features.frontend
        tests = [
            frontend(wfstasr.Audio.from_file(file_of(speaker, w, t))) for w in WORDS for t in TESTED
        ]
        asr.decode(tests[0])
        seconds += timed(list, map(asr.decode, tests))[1]
    row(
        "The same by a recognizer, with rejection",
        "",
        f"{seconds:.3f} s",
        faster(theirs[1], seconds),
    )


def _trials(work, random):
    """Recognizers of a few sizes, each with samples and their text, or None for other sound."""
    reading = sorted((SHARED / "data/libri-dev/audio").iterdir())[::2]
    for speaker in SPEAKERS:
        for size, count in [(2, 3), (3, 2), (5, 3), (5, 3), (7, 3), (7, 1), (8, 2), (10, 3)] * 2:
            known = random.permutation(WORDS)[:size].tolist()
            takes = np.roll(np.arange(10), random.integers(10))  # examples are made in a row
            room = np.asarray
            if random.random() < 0.4:
                room = partial(in_hiss, snr=random.uniform(15, 40), random=random)
            model = taught(work, speaker, known, takes[:count], room)
            asr = wfstasr.Recognizer(model=model, threshold=0)
            for word in WORDS:
                for take in takes[count:]:
                    samples = samples_of(speaker, word, take)
                    if room is np.asarray and random.random() < 0.25:
                        samples = in_kitchen(samples, random.uniform(20, 40), random)
                    yield asr, room(samples), word if word in known else None
            for path in random.choice(reading, 8):
                yield asr, room(excerpt(other_sound(path), RATE, random)), None
                text, samples = string_of(speaker, known, takes[count:], random)
                yield asr, room(samples), text


def _regression(examples, names):
    x = np.array([[features[name] for name in names] for features, _ in examples])
    y = np.array([is_right for _, is_right in examples])
    weights = np.where(y, RIGHT_COUNTS / y.sum(), 1 / (~y).sum())
    decay = 1e-4 * x.var(axis=0)

    def loss(w):
        value = weights @ (np.logaddexp(0, x @ w) - y * (x @ w)) + decay @ w**2 / 2
        return value, x.T @ (weights * (expit(x @ w) - y)) + decay * w

    found = minimize(loss, np.zeros(len(names)), jac=True).x
    accepted = x @ found > 0
    row(
        "Fitted",
        f"{(~accepted[y]).mean():.1%} of the right rejected",
        f"{accepted[~y].mean():.1%} of the rest accepted",
    )
    return dict(zip(names, found.tolist()))


def fit(work):
    sentences, words, seen = [], [], []

    def keeping(evidence, timed_words, reading):
        each_word = [evidence.word_features(word) for word in timed_words]
        seen.append((evidence.sentence_features(timed_words, reading), each_word))
        return 1.0

    with mock.patch.object(Evidence, "of_sentence", keeping):
        for asr, samples, truth in _trials(work, np.random.default_rng(0)):
            seen.clear()
            guess = heard(asr, samples)
            for features, each_word in seen:
                is_string = bool(truth and " " in truth)
                # One wrong word in a string is not what rejection is for.
                if not is_string or guess == truth:
                    sentences.append((features, guess == truth))
                    words += [(own, guess == truth) for own in each_word]
    model = asr.graph.model
    store_weights(model, "sentence", _regression(sentences, SENTENCE_FEATURES))
    weights = _regression(words, ["bias", "deficit a frame", "frames a word"])
    for judged in ("word", "word in a lattice"):
        store_weights(model, judged, weights)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [isolated, unenrolled, strings, settings, matching, fit])
