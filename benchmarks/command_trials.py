"""Commands and other sound in many rooms, with the grammars that each is tried on.

Half 0 is for fitting. Half 1 has other grammars, readers, rooms and kinds of noise. Neither has
the recorded noises or the sets of rooms.py, except that half 0 has the even-numbered coffee orders
and digits, for want of other real ones, and some of AN4, from which `commands` is drawn. Synthetic
speech needs the program `piper`, from `piper-tts`.
"""

import json
import pickle
import random
import subprocess
from dataclasses import dataclass

import noises
import numpy as np
import soundfile
import soxr
from harness import DEV, SHARED, SMALL_LM
from huggingface_hub import hf_hub_download
from rejection_tasks import DIGIT, LETTER, NUMBER, RATE, an4_clips, book_clips

import wfstasr
from wfstasr.grammar import Grammar, one_of, repeat, sample, sequence, tag
from wfstasr.language.written.numbers import UNITS

COFFEE = SHARED / "data/coffee"
VOICES = ("en_US-john-medium", "en_US-ljspeech-medium")
NOISES = (noises.SYNTHETIC[:6], noises.SYNTHETIC[6:])
SHORT = (
    "stop go up down left right back next cancel help start pause open close louder quieter "
    "again skip mute home on off more less done wait red green blue black first last",
    "play save undo print send quit north south east west faster slower finish repeat",
)
# Each has its rules, and then its slots' values.
TEMPLATES = (
    {
        "music": (
            "public <play> = [please] (play | put on) [some] <style> [in the <place>];"
            "public <volume> = (turn it | volume) <way> [by <step>]; public <skip> = next song;",
            {
                "style": "jazz | rock | pop | blues | folk | country music | the news | opera",
                "place": "garden | office | car | garage | study | dining room",
                "way": "up | down",
                "step": "two | three | five | ten | fifteen | fifty",
            },
        ),
        "robot": (
            "public <move> = (go | move | drive) <way> [<count> (feet | steps)] [<speed>];"
            "public <take> = (pick up | fetch) the [<colour>] <thing>;",
            {
                "way": "forward | backward | left | right",
                "count": "two | four | six | nine | thirteen | thirty",
                "speed": "slowly | quickly | with care",
                "colour": "red | green | grey | blue | yellow | white",
                "thing": "ball | box | bottle | cup | cap | book",
            },
        ),
    },
    {
        "washer": (
            "public <wash> = (wash | start) [the] <load> [at <heat> degrees] [and <after>];"
            "public <ask> = how long is left;",
            {
                "load": "towels | shirts | wool | sheets | jeans | baby clothes",
                "heat": "twenty | thirty | forty | sixty | ninety",
                "after": "spin | dry | rinse twice",
            },
        ),
    },
)


@dataclass
class Trial:
    """Some sound, and for each grammar's task the sentence or slots that are right, or None."""

    samples: np.ndarray
    room: str
    tries: list  # of (task, grammar, truth)
    is_stream: bool = False


def kept(path, make):
    """What `make` gives, which is kept in the work folder."""
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def synthesised(folder, voice, texts):
    region, name, quality = voice.split("-")
    path = f"en/{region}/{name}/{quality}/{voice}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{path}.json")
    command = ["piper", "-m", hf_hub_download("rhasspy/piper-voices", path), "-d", folder]
    lines = "".join(f"{text}.\n" for text in texts).encode()
    subprocess.run(command, input=lines, check=True, capture_output=True)
    sounds = (soxr.resample(*soundfile.read(file), RATE) for file in sorted(folder.glob("*.wav")))
    return list(zip(sounds, texts, strict=True))


def readings(half):
    """Each reader's utterances."""
    found = {}
    for path in sorted((DEV / "audio").iterdir()):
        found.setdefault(path.name.split("-")[0], []).append(path)
    readers = list(found.values())[half::2]
    return [[soundfile.read(path, dtype="float32")[0] for path in paths] for paths in readers]


def slot_grammar(rules, slots, share, chooser):
    """A template's grammar, with this share of each slot's values."""
    for name, text in slots.items():
        values = text.split("|")
        some = chooser.sample(values, max(2, round(share * len(values))))
        rules += f"<{name}> = ({'|'.join(some)}) {{{name}}};"
    return Grammar.from_text(f"#JSGF V1.0; grammar g; {rules}")


class Rooms:
    """Puts speech in a room."""

    def __init__(self, half):
        self.random = np.random.default_rng(half)
        self.readers = readings(half)
        self._noises = [
            noises.noise(kind, 10 * half + n, 30) for kind in NOISES[half] for n in (0, 1)
        ]
        self._floors = [noises.noise(noises.steady, 100 * half + n, 30) for n in range(4)]
        self._babbles = [self.babble(voices, 30) for voices in (4, 6, 8, 10)]

    def _any(self, items):
        return items[self.random.integers(len(items))]

    def babble(self, voices, seconds):
        total = np.zeros(RATE * seconds)
        for number in self.random.permutation(len(self.readers))[:voices]:
            voice = np.concatenate(self.readers[number])
            total += (
                np.resize(np.roll(voice, self.random.integers(len(voice))), len(total))
                / voice.std()
            )
        return (total / (2 * np.abs(total).max())).astype(np.float32)

    def chatter(self, like):
        """A few seconds of reading, about as loud as some speech."""
        voice = self._any(self._any(self.readers))[RATE // 4 :]
        voice = voice[: int(RATE * self.random.uniform(1.5, 3))]
        return voice * np.abs(like).max() / np.abs(voice).max() * self.random.uniform(0.4, 1.2)

    def _pause(self, low, high):
        return np.zeros(int(RATE * self.random.uniform(low, high)))

    def heard(self, samples, room):
        random = self.random
        if room == "chatter":
            parts = [self.chatter(samples), self._pause(0.2, 0.6), samples, self._pause(0.3, 0.8)]
            if random.random() < 0.3:
                parts.append(self.chatter(samples))
            samples = np.concatenate(parts)
        elif room != "8 kHz" and (room != "quiet" or random.random() < 0.5):
            samples = np.concatenate([self._pause(0.1, 1), samples, self._pause(0.1, 1)])
        if random.random() < 0.3:
            samples = noises.reverberant(samples, random, random.uniform(0.15, 0.5))
        if room == "noise":
            return noises.mixed(samples, self._any(self._noises), random.uniform(5, 22), random)
        if room == "babble":
            return noises.mixed(samples, self._any(self._babbles), random.uniform(9, 22), random)
        samples = noises.mixed(samples, self._any(self._floors), random.uniform(35, 55), random)
        if room == "8 kHz":
            return soxr.resample(soxr.resample(samples, RATE, 8000), 8000, RATE)
        return samples


class Trials:
    """Makes one half's trials. `every` takes only that share of them."""

    def __init__(self, work, half, every=1):
        self._work = work
        self._half = half
        self._every = every
        self._rooms = Rooms(half)
        self._chooser = random.Random(half)
        self._phrases, self._words = kept(work / f"book-{half}.pickle", lambda: book_clips(half))
        lexicon = wfstasr.Pronunciations().lexicon
        common = wfstasr.NgramModel.read(SMALL_LM).words[half::6]
        self._vocabulary = [word for word in common if word.isalpha() and lexicon.numbers_of(word)]
        self._short = SHORT[half].split()
        self._small = [
            self._list(self._chooser.sample(self._short, n), n) for n in (2, 2, 3, 4, 6, 10)
        ]
        self._slotted = {
            name: [slot_grammar(*template, share, self._chooser) for share in (1, 0.75)]
            for name, template in TEMPLATES[half].items()
        }

    def _list(self, texts, size):
        """A list with the texts, filled up with others of their lengths."""
        texts = sorted(set(texts))
        lengths = [len(self._chooser.choice(texts).split()) for _ in range(size - len(texts))]
        return Grammar.from_phrases(
            texts + [" ".join(self._chooser.sample(self._vocabulary, n)) for n in lengths]
        )

    def _spoken(self, name, texts):
        clips = []
        for number, voice in enumerate(VOICES):
            folder = self._work / f"piper-{name}-{voice}"
            own = texts if name.startswith("short") else texts[number::2]
            clips += kept(
                folder.with_suffix(".pickle"), lambda f=folder, v=voice, t=own: synthesised(f, v, t)
            )
        return clips

    def _trials(self, clips, rooms, tries):
        """Each clip once in each group of rooms. `tries` gives a sentence's tasks and grammars."""
        for samples, said in clips[:: self._every]:
            for group in rooms:
                room = self._chooser.choice(group.split(","))
                found = [(task, g, said if g.match(said) else None) for task, g in tries(said)]
                yield Trial(self._rooms.heard(samples, room), room, found)

    def _any_slotted(self):
        return "slots", self._chooser.choice(list(self._slotted.values()))[0]

    def _lists(self, clips, name, sizes, rooms):
        """A clip is tried on a list of each size that has it, and on one that lacks it."""
        texts = sorted({said for _, said in clips[:: self._every]})
        self._chooser.shuffle(texts)
        lists = {}
        for size in sizes:
            step = min(size, (len(texts) + 1) // 2)
            lists[size] = [
                self._list(texts[n : n + step], size) for n in range(0, len(texts), step)
            ]

        def tries(said):
            for size in self._chooser.sample(sizes, 2):
                own = [each for each in lists[size] if each.match(said)]
                other = self._chooser.choice(
                    [each for each in lists[size] if each not in own] or own
                )
                yield from ((f"{size:,} {name}", each) for each in (own[0], other))

        return self._trials(clips, rooms, tries)

    def words(self):
        spoken = self._spoken(f"short-{self._half}", self._short)
        rooms = ["quiet,8 kHz", "8 kHz,chatter", "noise,babble"]
        yield from self._lists(spoken, "words", (2, 10, 10, 200), rooms)
        rooms = ["quiet,quiet,8 kHz,8 kHz,noise,babble"]
        yield from self._lists(self._words, "words", (10, 200, 2000), rooms)

    def phrases(self):
        rooms = ["quiet,quiet,8 kHz,noise,babble,chatter"]
        return self._lists(self._phrases, "phrases", (20, 1000), rooms)

    def embedded(self):
        """Phrases, each of which is tried on a short list that has one of its words."""
        clips = [clip for clip in self._phrases[:: self._every] if len(clip[1].split()) > 2]
        for first in range(0, len(clips), 5):
            group = clips[first : first + 5]
            grammar = self._list([max(said.split(), key=len) for _, said in group], 5)
            for samples, _ in group:
                room = self._chooser.choice(["quiet", "quiet", "8 kHz", "noise", "babble"])
                yield Trial(self._rooms.heard(samples, room), room, [("embedded", grammar, None)])

    def slots(self):
        for name, (whole, part) in self._slotted.items():
            clips = self._spoken(name, list(sample(whole, 50, seed=0)))

            def tries(said, whole=whole, part=part):
                return [
                    ("slots", whole),
                    ("slots", part),
                    ("few words", self._chooser.choice(self._small)),
                ]

            yield from self._trials(clips, ["quiet,8 kHz,chatter", "noise", "babble"], tries)

    def loops(self):
        letters, digits, numbers = (repeat(each) for each in (LETTER, DIGIT, NUMBER))
        bodies = [letters, digits, sequence(one_of("enter", "dial"), tag(numbers, "number"))]
        if self._half:
            bodies = [numbers, sequence(one_of("erase", "rubout", "spell"), tag(letters, "text"))]
        grammars = [Grammar.of(body) for body in bodies]
        if not self._half:
            verbs = one_of("rubout", "erase", "enter", "spell")
            grammars.append(
                Grammar.of(sequence(tag(verbs, "verb"), repeat(one_of(LETTER, NUMBER))))
            )
        few = Grammar.of(one_of("help", "start", "repeat", "go", "stop", "yes", "no"))

        def tries(said):
            own = [each for each in grammars if each.match(said)]
            chosen = dict.fromkeys([*own, self._chooser.choice(grammars)])
            return [*(("loops", each) for each in chosen), ("few words", few)]

        clips = an4_clips("test", 1) if self._half else an4_clips("train", 3)
        return self._trials(clips, ["quiet,quiet,quiet,8 kHz,noise,babble"], tries)

    def orders(self):
        if self._half:
            return
        grammar = Grammar.read(COFFEE / "coffee.gram")
        lines = (COFFEE / "slots.jsonl").read_text("utf-8").splitlines()
        orders = sorted(map(json.loads, lines), key=lambda order: order["id"])
        for order in orders[:: 2 * self._every]:
            samples = soundfile.read(COFFEE / f"audio/{order['id']}.flac")[0]
            for room in (self._chooser.choice(["quiet", "chatter", "noise"]), "noise", "babble"):
                tries = [("orders", grammar, order["slots"])]
                yield Trial(self._rooms.heard(samples, room), room, tries)

    def talk(self):
        """Streams of reading, of babble and of noise, in which no command is given."""
        rooms, chooser = self._rooms, self._chooser
        long_list = self._list(self._short, 200)
        streams = [("reading", np.concatenate(reader[:3])) for reader in rooms.readers]
        streams += [("babble alone", rooms.babble(3 + n % 7, 30)) for n in range(14)]
        streams += [("noise alone", noises.noise(kind, 7, 15)) for kind in NOISES[self._half]]
        for room, samples in streams[:: self._every]:
            tries = [("few words", each) for each in chooser.sample(self._small, 3)]
            tries += [self._any_slotted(), ("200 words", long_list)]
            yield Trial(samples, room, [(*each, None) for each in tries], is_stream=True)

    def clipped(self):
        """Words in other voices that are cut close and heard at 8 kHz, as from a telephone."""
        voices = []
        for samples, said in self._words[::2]:
            is_loud = np.abs(samples) > np.abs(samples).max() / 15
            first, last = np.flatnonzero(is_loud)[[0, -1]]
            rate = RATE * self._chooser.choice([0.8, 0.88, 1.15, 1.25])
            voices.append((soxr.resample(samples[first:last], rate, RATE), said))
        yield from self._lists(voices, "words", (10, 10), ["8 kHz"])

    def digits(self):
        if self._half:
            return
        names = list(UNITS[:10])
        whole = Grammar.of(names)
        lacking = {name: Grammar.of([each for each in names if each != name]) for name in names}
        for path in sorted((SHARED / "data/digits/audio").iterdir())[:: 2 * self._every]:
            said = path.stem.split("-")[1]
            tries = [("10 words", whole, said), ("10 words", lacking[said], None)]
            yield Trial(soxr.resample(*soundfile.read(path), RATE), "8 kHz", tries)

    def __iter__(self):
        kinds = self.words, self.phrases, self.embedded, self.slots, self.loops, self.orders
        for kind in (*kinds, self.talk, self.clipped, self.digits):
            yield from kind()
