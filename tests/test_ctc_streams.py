"""Streams and long recordings through a network that hears whole utterances.

The network here hears each letter as a tone, and counts the audio that it is given.
"""

import numpy as np
import pytest
from conftest import HOME_LM
from spelling import LETTERS

import wfstasr

RATE, FRAME = 16000, 640
PIECES = ["<blank>", *(f"▁{c}" for c in "abcdefghijklmn"), *"abcdefghijklmn"]


def hertz(token):
    return 400 + 100 * token


class Network:
    def __init__(self, width=29):
        self.calls = []
        self._bins = hertz(np.arange(width)) * FRAME // RATE

    def __call__(self, batch):
        self.calls.append(batch.shape[1] / RATE)
        frames = batch[0, : batch.shape[1] // FRAME * FRAME].reshape(-1, FRAME)
        power = np.abs(np.fft.rfft(frames)) ** 2
        tones = power[:, self._bins]
        is_tone = tones.max(axis=1) > 0.15 * power.sum(axis=1) + 1e-3
        return 14 * np.eye(len(self._bins))[np.where(is_tone, tones.argmax(axis=1), 0)][None]


def played(tokens):
    notes = [np.sin(2 * np.pi * hertz(n) * np.arange(2 * FRAME) / RATE) for n in tokens]
    return np.concatenate([np.append(0.2 * note, np.zeros(FRAME)) for note in notes])


def spoken(text):
    return played([LETTERS.index(letter) for letter in f"{text} ".upper().replace(" ", "|")])


def silence(seconds):
    return np.zeros(round(seconds * RATE / FRAME) * FRAME)


def recognizer(tokens=LETTERS, **options):
    network = Network()
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(tokens, network), **options)
    network.calls.clear()
    return asr, network


def streamed(asr, samples, size=800, ask=None, **options):
    """Each result, with the seconds that had been fed when it came."""
    stream, results = asr.stream(RATE, **options), []
    for start in range(0, len(samples), size):
        results += [(r, (start + size) / RATE) for r in stream.feed(samples[start : start + size])]
        if ask:
            ask(stream)
    return results + [(result, np.inf) for result in stream.finish()]


def texts(results):
    return [result.text.lower() for result, _ in results]


FIRST, SECOND = "turn on the light", "open the door"
TALK = np.concatenate([silence(3), spoken(FIRST), silence(6), spoken(SECOND), silence(3)])
ENDS = [3 + len(spoken(FIRST)) / RATE, len(TALK) / RATE - 3]


def noise(kind):
    hiss = np.random.default_rng(0).standard_normal(len(TALK))
    swell = 1 + 0.6 * np.sin(2 * np.pi * 3 * np.arange(len(TALK)) / RATE)
    return {"none": 0, "faint": 1e-3 * hiss, "loud": 0.07 * hiss, "uneven": 0.02 * hiss * swell}[
        kind
    ]


@pytest.mark.parametrize("kind", ["none", "faint", "loud", "uneven"])
def test_speech_is_encoded_once_and_endpoints_come_on_time(kind):
    asr, network = recognizer()
    results = streamed(asr, TALK + noise(kind))
    assert texts(results) == [FIRST, SECOND]
    for (result, fed), end in zip(results, ENDS):
        assert 0.5 < fed - end < 1.2
        assert result.words[-1].end == pytest.approx(end, abs=0.25)
    assert sum(network.calls) < (7 if kind in ("none", "faint") else 1.35 * len(TALK) / RATE)


def test_a_shorter_pause_gives_earlier_endpoints():
    results = streamed(recognizer()[0], TALK, pause=0.3)
    assert texts(results) == [FIRST, SECOND]
    assert all(fed - end < 0.6 for (_, fed), end in zip(results, ENDS))


def test_quiet_speech_after_loud_is_heard():
    samples = np.concatenate([spoken(FIRST), silence(0.64), spoken(SECOND) / 100, silence(1)])
    assert " ".join(texts(streamed(recognizer()[0], samples))) == f"{FIRST} {SECOND}"


@pytest.mark.parametrize("lm", [None, HOME_LM])
def test_pieces_that_do_not_end_their_words_get_endpoints(lm):
    word = played([PIECES.index(piece) for piece in ("▁b", "e", "d")])
    asr, _ = recognizer(PIECES, lm=lm)
    results = streamed(asr, np.concatenate([word, silence(2), word, silence(2)]))
    assert texts(results) == ["bed", "bed"] and results[1][1] < 4


def test_neither_chunks_nor_partial_results_change_a_result():
    asr, _ = recognizer(lm=HOME_LM)
    samples = TALK + noise("uneven")
    runs = [(len(samples), None), (333, None), (1600, lambda stream: stream.partial)]
    whole, *others = ([r for r, _ in streamed(asr, samples, *run)] for run in runs)
    assert others == [whole, whole]


def test_partial_results_are_rationed_and_stable_words_stay():
    asr, network = recognizer(lm=HOME_LM)
    sentence = " ".join([FIRST] * 3)
    samples = np.concatenate([spoken(sentence), silence(0.56)] * 2 + [silence(1)])
    seen = []
    results = streamed(asr, samples, ask=lambda s: seen.append((s.partial, s.stable)), pause=0.75)
    ((result, _),) = results
    assert sum(network.calls) < 4 * len(samples) / RATE
    assert any(stable for _, stable in seen)
    for number, (partial, stable) in enumerate(seen[:-20]):
        assert partial[: len(stable)] == stable
        final = [(word.word, word.start, word.end) for word in result.words]
        assert [(word.word, word.start, word.end) for word in stable] == final[: len(stable)]
        due = [word.word for word in result.words if word.end < number * 0.05 - 1.7]
        assert [word.word for word in partial[: len(due)]] == due


def test_a_new_grammar_waits_for_the_speech_that_is_held_back():
    asr, _ = recognizer(lm=HOME_LM)
    stream = asr.stream(RATE)
    assert stream.feed(spoken("turn on")) == []
    stream.use(grammar="yesno")
    rest = [spoken("the light"), silence(2), spoken("yes"), silence(2)]
    first, second = (result for chunk in rest for result in stream.feed(chunk))
    assert (first.text, first.rule, second.text) == (FIRST, None, "yes") and second.rule


def test_long_speech_is_cut_at_its_quietest_place():
    asr, network = recognizer()
    sentence = " ".join([FIRST] * 8)
    samples = np.concatenate([spoken(sentence), silence(0.28)] * 3)
    assert asr.decode(samples[: 40 * RATE], sample_rate=RATE).text and network.calls == [40]
    network.calls.clear()
    assert asr.decode(samples, sample_rate=RATE).text.lower() == " ".join([sentence] * 3)
    assert network.calls[0] == pytest.approx(len(samples) / RATE * 2 / 3 + 2, abs=0.3)
    network.calls.clear()
    assert " ".join(texts(streamed(asr, samples))) == " ".join([sentence] * 3)
    assert max(network.calls) < 23 and sum(network.calls) < 1.3 * len(samples) / RATE


def test_combinations_and_alignment_encode_once_too():
    networks = [Network(), Network()]
    model = wfstasr.combined_model([wfstasr.ctc_model(LETTERS, each) for each in networks])
    networks[0].calls.clear()
    assert texts(streamed(wfstasr.Recognizer(model=model), TALK)) == [FIRST, SECOND]
    assert len(networks[0].calls) == 2
    wfstasr.Aligner(model=model).align(TALK, f"{FIRST} {SECOND}", sample_rate=RATE)
    assert networks[0].calls[2:] == [len(TALK) / RATE]
