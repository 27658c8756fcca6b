"""Telling libri-dev's twenty speakers apart, beside Resemblyzer. Three utterances of each enrol."""

import json
import logging

import numpy as np
import soundfile
from harness import DEV, WFSTASR, data_folder, faster, files_of, main, row, run, timed

import wfstasr

FILES = list(files_of(DEV).values())
ENROLLED = [path for n, path in enumerate(FILES) if n % 10 < 3]
TESTED = [path for n, path in enumerate(FILES) if n % 10 >= 3]


def speaker_of(path):
    return path.stem.split("-")[0]


SPEAKERS = list(map(speaker_of, TESTED))
RECORDINGS = {name: [p for p in ENROLLED if speaker_of(p) == name] for name in SPEAKERS}


def summary(identities, speakers=SPEAKERS):
    errors = wfstasr.voice_errors(identities, speakers)
    best = sum(
        max(each.scores, key=each.scores.get) == name for each, name in zip(identities, speakers)
    )
    return f"EER {errors.equal_error_rate:.2f}, {best} of {len(speakers)} named"


def resemblyzer():
    from resemblyzer import VoiceEncoder, preprocess_wav

    encoder = VoiceEncoder("cpu", verbose=False)
    return lambda samples: encoder.embed_utterance(preprocess_wav(samples))


def _by_cosine(embed):
    def of(path):
        return embed(soundfile.read(path, dtype="float32")[0])

    prints = np.array([np.mean(list(map(of, own)), axis=0) for own in RECORDINGS.values()])
    prints /= np.linalg.norm(prints, axis=1, keepdims=True)
    return [wfstasr.Identity("", None, dict(zip(RECORDINGS, prints @ of(p)))) for p in TESTED]


def _by_us(embedding=None):
    voices = wfstasr.enrol_voices(RECORDINGS, embedding=embedding).voices
    return list(wfstasr.identify_voices(TESTED, voices))


def named(work):
    """Times in Python leave out imports and loading, for both."""
    embed = resemblyzer()
    embed(soundfile.read(FILES[0], dtype="float32")[0])
    wfstasr.enrol_voices({"first": FILES[0]})
    (theirs, their_time), (ours, our_time) = timed(_by_cosine, embed), timed(_by_us)
    row(
        "In Python",
        f"{summary(theirs)}, {their_time:.2f} s",
        f"{summary(ours)}, {our_time:.2f} s",
        faster(their_time, our_time),
    )
    for name, identities in (("built in", ours), ("Resemblyzer's, as a function", _by_us(embed))):
        errors = wfstasr.voice_errors(identities, SPEAKERS)
        right = sum(each.speaker == speaker for each, speaker in zip(identities, SPEAKERS))
        row(
            f"The embedding {name}",
            summary(identities),
            f"{right} at the default threshold",
            f"false accepts {errors.false_accepts[errors.chosen]:.2f}, rejects {errors.false_rejects[errors.chosen]:.2f}, half total error {errors.half_total_error:.2f}",
        )


def commands(work):
    data = data_folder(work / "enrolled", {path.stem: path for path in ENROLLED})
    (data / "utt2spk").write_text("".join(f"{p.stem} {speaker_of(p)}\n" for p in ENROLLED))
    (work / "voices").unlink(missing_ok=True)
    enrolling = run(f"{WFSTASR} voice enrol {data} -o {work}/voices")
    tested = data_folder(work / "tested", {path.stem: path for path in TESTED})
    using = run(f"{WFSTASR} voice identify {tested} --voices {work}/voices --format json")
    identities = [wfstasr.Identity(**json.loads(line)) for line in using.stdout.splitlines()]
    row("The two commands", "", f"{summary(identities)}; {enrolling}; {using}")


def strangers(work):
    """Only some are enrolled at a time, and all the others are strangers."""
    everyone = wfstasr.enrol_voices(RECORDINGS).voices
    names = everyone.names
    whole = [soundfile.read(path, dtype="float32")[0] for path in TESTED]
    for length, tests in (
        ("whole utterances", whole),
        ("2 s", [each[4000:36000] for each in whole]),
    ):
        for size in (1, 4):
            identities = []
            for first in range(0, len(names), size):
                voices = everyone.without(*names[:first], *names[first + size :])
                identities += wfstasr.identify_voices(tests, voices, sample_rate=16000)
            speakers = SPEAKERS * (len(names) // size)
            pairs = list(zip(identities, speakers))
            taken = [bool(each.speaker) for each, name in pairs if name not in each.scores]
            right = [each.speaker == name for each, name in pairs if name in each.scores]
            rate = wfstasr.voice_errors(identities, speakers).equal_error_rate
            row(
                f"{size} enrolled, {length}",
                f"EER {rate:.1f}",
                f"{np.mean(right):.1%} named",
                f"{np.mean(taken):.1%} of strangers are taken for one",
            )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(__doc__, [named, commands, strangers])
