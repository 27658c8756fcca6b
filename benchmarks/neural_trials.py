"""Clips in quiet and in noise, each with grammars that have what it says and that do not.

Networks are costly, so there are few clips and each has several grammars. Half 0 is for fitting,
and half 1 has other speakers, noises and grammars. Of `coffee`, `digits` and `phrases`, half 0 has
the even-numbered clips, and half 1 the odd ones.
"""

import json
import re
from dataclasses import dataclass
from functools import cache

import noises
import numpy as np
import soundfile
import soxr
from harness import SHARED, transcripts
from rejection_tasks import DIGIT, LETTER, NUMBER, RATE, an4_clips, book_clips

import wfstasr
from wfstasr.acoustic.letters import word_letters
from wfstasr.grammar import Grammar, one_of, optional, repeat, sequence
from wfstasr.language.written.numbers import UNITS

DATA = SHARED / "data"
COFFEE = DATA / "coffee/coffee.gram"
_CONTROLS = ["yes", "no", "go", "stop", "help", "start", "repeat"]
_SMALL_WORDS = "the a and with of to in on some all not very".split()


@dataclass
class Trial:
    """A grammar for a clip. `wanted` is a text or slots, or None if the clip is outside it."""

    task: str
    grammar: object
    wanted: str | dict | None

    def is_right(self, result):
        if isinstance(self.wanted, dict):
            return result.slots == self.wanted
        return bool(self.wanted) and word_letters(result.guess) == word_letters(self.wanted)


@dataclass
class Clip:
    samples: np.ndarray
    room: str
    trials: list[Trial]
    is_english: bool = True


def samples_of(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def spaced(items, count):
    count = min(len(items), count)
    return [items[n * len(items) // count] for n in range(count)]


def clips_of(folder, half, count):
    paths = transcripts((folder / "wav.scp").read_text("utf-8"))
    said = sorted(transcripts((folder / "text").read_text("utf-8")).items())
    return [(samples_of(folder / paths[id]), text) for id, text in spaced(said[half::2], count)]


@cache
def _vocabulary():
    lexicon = wfstasr.Pronunciations().lexicon
    words = wfstasr.NgramModel.read(SHARED / "lm/en-us-small.arpa.gz").words[::7]
    return [word for word in words if word.isalpha() and lexicon.numbers_of(word)]


class Rooms:
    """Puts each clip in the next of some rooms. `voices` are clips of other people."""

    def __init__(self, half, voices):
        self._random, self._voices, self._count = np.random.default_rng(half), voices, 0
        self.noises = [noises.noise(kind, 700 + half, 20) for kind in noises.SYNTHETIC]
        self._babble = noises.noise(noises.babble, 700 + half, 20)

    def _with_chatter(self, samples):
        random, parts = self._random, [samples]
        for side in [[0], [1], [0, 1]][random.integers(3)]:
            voice = self._voices[random.integers(len(self._voices))]
            voice = voice * samples.std() / voice.std() * 10 ** (random.uniform(-12, 0) / 20)
            gap = np.zeros(int(RATE * random.uniform(0.05, 0.5)), np.float32)
            parts = [*parts, gap, voice] if side else [voice, gap, *parts]
        return np.concatenate(parts)

    def __call__(self, samples):
        random, self._count = self._random, self._count + 1
        room = ["quiet", "noise", "babble", "noise", "chatter", "quiet", "noise"][self._count % 7]
        if room == "quiet":
            return samples, room
        noise, decibels = self.noises[random.integers(len(self.noises))], random.uniform(-2, 12)
        if room == "chatter":
            samples, decibels = self._with_chatter(samples), random.uniform(15, 35)
        else:
            samples = np.pad(samples, random.integers(RATE // 10, RATE // 2, 2))
        if room == "babble":
            noise, decibels = self._babble, random.uniform(5, 16)
        return noises.mixed(samples, noise, decibels, random), room


def _with_slots(words, others, random, lacking=None):
    """A grammar in which each word has rivals or is optional, and more words may come between."""
    parts = []
    for number, word in enumerate(words):
        rivals = [each for each in random.choice(others, random.integers(1, 8)) if each != word]
        if number == lacking:
            parts.append(one_of(*rivals, "lemonade"))
            continue
        part = one_of(word, *rivals) if random.random() < 0.6 else sequence(word)
        parts.append(optional(part) if number and random.random() < 0.4 else part)
        if random.random() < 0.4:
            unsaid = _SMALL_WORDS if random.random() < 0.4 else others
            parts.append(optional(one_of(*random.choice(unsaid, 3))))
    return Grammar.of(sequence(*parts))


def _lists(clips, sizes, random):
    """Lists of phrases, each of which has about two thirds of the clips' texts or is full."""
    own, lists = sorted({text for _, text in clips}), {}
    for size in sizes:
        listed = list(random.choice(own, min(size, 2 * len(own) // 3), replace=False))
        lengths = [len(random.choice(own).split()) for _ in range(size - len(listed))]
        listed += [" ".join(random.choice(_vocabulary(), length)) for length in lengths]
        lists[size] = (set(listed), Grammar.from_phrases(listed))
    return lists


def _from_books(phrases, words, random):
    phrases = spaced([clip for clip in phrases if len(clip[1].split()) > 2], 56)
    words = spaced(words, 49)
    spoken = sorted({word for _, text in phrases + words for word in text.split() if len(word) > 2})
    listed, grammar = _lists(phrases, [2000], random)[2000]
    for number, (samples, text) in enumerate(phrases):
        said = text.split()
        longest = max(range(len(said)), key=lambda n: len(said[n]))
        before, after = said[:longest], said[longest + 1 :]
        nearly = [[*before, *after], [*said, spoken[number]], [*before, spoken[number], *after]]
        fished = [
            random.choice([word for word in said if len(word) > 1]),
            *random.choice(spoken, 2),
        ]
        yield samples, [
            Trial("slots", _with_slots(said, spoken, random), text),
            Trial("slots", _with_slots(said, spoken, random, longest), None),
            Trial("2,000 phrases", grammar, text if text in listed else None),
            Trial("nearly", [" ".join(nearly[number % 3])], None),
            Trial("a word of a sentence", [str(word) for word in fished], None),
        ]  # fmt: skip
    lists = _lists(words, [200, 2000], random)
    for number, (samples, text) in enumerate(words):
        others = [str(word) for word in random.choice(spoken, 3) if word != text]
        size = [200, 2000][number % 2]
        listed, grammar = lists[size]
        yield samples, [
            Trial("2 words", [text, others[0]], text),
            Trial("2 words", others[-2:], None),
            Trial(f"{size:,} words", grammar, text if text in listed else None),
        ]  # fmt: skip


def _from_an4(half):
    clips = an4_clips("test", 1) if half else an4_clips("train", 1)
    first = one_of("enter", "erase", "rubout")
    loop = Grammar.of(
        sequence(optional(first), repeat(one_of(LETTER, NUMBER)))
        if half
        else one_of(sequence(optional(first), repeat(LETTER), repeat(DIGIT, 0)), repeat(NUMBER))
    )
    far = "lights" if half else "yesno"
    longer = [clip for clip in clips if len(clip[1].split()) > 1 and len(clip[0]) < 3.5 * RATE]
    for samples, text in spaced(longer, 28):
        wanted = text if loop.match(text) else None
        yield samples, [Trial("loops", loop, wanted), Trial("far", far, None)]
    for samples, text in spaced([clip for clip in clips if clip[1] in _CONTROLS], 21):
        others = [word for word in _CONTROLS if word != text]
        yield samples, [Trial("controls", _CONTROLS, text), Trial("controls", others, None)]


def _digits(half):
    for samples, text in clips_of(DATA / "digits", half, 28):
        others = [digit for digit in UNITS[:10] if digit != text.lower()]
        yield samples, [Trial("digits", list(UNITS[:10]), text), Trial("digits", others, None)]


def coffee_orders():
    lines = (DATA / "coffee/slots.jsonl").read_text("utf-8").splitlines()
    return sorted((order["id"], order["slots"]) for order in map(json.loads, lines))


def coffee_audio(id):
    return samples_of(next((DATA / "coffee/audio").glob(f"{id}.*")))


def _orders(half):
    for id, slots in spaced(coffee_orders()[half::2], 21):
        drink = slots["coffeeDrink"].split()[-1]
        lacking = re.sub(rf"\b{drink}(?=;| \|)", "lemonade", COFFEE.read_text("utf-8"))
        trials = [Trial("coffee", COFFEE, slots), Trial("coffee", lacking, None)]
        yield coffee_audio(id), trials


def _in_other_languages(half):
    for language in ("fr", "es"):
        folder = DATA / "phrases" / language
        phrases = sorted(set(transcripts((folder / "text").read_text("utf-8")).values()))
        for samples, text in clips_of(folder, half, 7):
            others = [each for each in phrases[::3] if word_letters(each) != word_letters(text)]
            yield samples, [Trial("phrases", phrases, text), Trial("phrases", others, None)]


def clips(half):
    random = np.random.default_rng(half)
    phrases, words = book_clips(half)
    rooms = Rooms(half, [samples for samples, _ in phrases[1::2] if len(samples) < 2.5 * RATE])
    for source in (_from_books(phrases, words, random), _from_an4(half), _digits(half)):
        for samples, trials in source:
            yield Clip(*rooms(samples), trials)
    for samples, trials in _orders(half):
        yield Clip(*rooms(samples), trials)
    for samples, trials in _in_other_languages(half):
        yield Clip(*rooms(samples), trials, is_english=False)
    for noise in [*rooms.noises, noises.noise(noises.babble, 800 + half, 6)]:
        trials = [Trial("noise", grammar, None) for grammar in ("yesno", ["you", "thank you"])]
        yield Clip(noise[: int(RATE * random.uniform(1, 3))], "noise", trials)
