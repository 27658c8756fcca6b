"""WER against time, for us and the peers. It needs the graphs of decoding.py and language_models.py."""

import json
import sys

from harness import (
    DEV,
    FULL_LM,
    MODEL,
    ROOT,
    SMALL_LM,
    WFSTASR,
    faster,
    kaldi_features,
    main,
    row,
    run,
    timed,
    transcripts,
)

import wfstasr
from wfstasr.formats.openfst import read_symbols

SHORT_FILE = ROOT / "examples/kitchen.wav"
# Narrower than the defaults, the defaults, and wider.
GMM_SETTINGS = [
    "--beam 8 --max-active 500",
    "--beam 11 --max-active 1000",
    "",
    "--beam 15 --max-active 5000",
]
ENGLISH_SETTINGS = [
    "--beam 8 --max-active 400",
    "--beam 9.5 --max-active 800",
    "",
    "--beam 13 --max-active 4000",
]


def point(name, setting, seconds, heard, megabytes=0):
    """An empty `setting` is the defaults."""
    wer = wfstasr.score(DEV, heard).wer
    return {
        "name": name,
        "setting": setting,
        "seconds": seconds,
        "wer": wer,
        "megabytes": megabytes,
    }


def command_point(name, setting, command, words=None):
    done = run(command)
    return point(name, setting, done.seconds, transcripts(done.stdout, words), done.megabytes)


def ours(name, inputs, options, settings):
    run(f"{WFSTASR} decode {SHORT_FILE} {options}")
    return [
        command_point(name, each, f"{WFSTASR} decode {inputs} {options} {each}")
        for each in settings
    ]


def in_python(name, inputs, **sources):
    asr = wfstasr.Recognizer(confidence=False, **sources)
    asr.decode(SHORT_FILE)
    results, seconds = timed(list, asr.decode_all(inputs))
    return point(f"{name} in Python", "", seconds, results) | {"is_drawn": False}


def report(work, title, points):
    usual = next(each for each in points if not each["setting"])
    for each in points:
        figures = f"{each['seconds']:.3g} s, WER {each['wer']:.2f}, {each['megabytes']:.0f} MB"
        row(
            f"{title}: {each['name']}",
            each["setting"] or "defaults",
            figures,
            faster(usual["seconds"], each["seconds"]),
        )
    (work / f"curve {title}.json").write_text(json.dumps(points))


def gmm(work, title, kaldi, lm, static):
    words, features = read_symbols(work / kaldi / "words.txt"), kaldi_features(work)
    points = [
        command_point(
            "Kaldi",
            "" if beam == 13 else f"--beam={beam}",
            f"gmm-decode-faster --beam={beam} --max-active=7000 --acoustic-scale={1 / 13} {MODEL}/final.mdl {work / kaldi}/HCLG.fst ark:{features} ark,t:-",
            words,
        )
        for beam in (9, 11, 13)
    ]
    points += ours("wfstasr, lazy", DEV / "mfcc.ark", f"--model {MODEL} --lm {lm}", GMM_SETTINGS)
    points += ours("wfstasr, static", DEV / "mfcc.ark", f"--graph {work / static}", GMM_SETTINGS)
    report(
        work, title, [*points, in_python("wfstasr, static", DEV / "mfcc.ark", graph=work / static)]
    )


def small(work):
    gmm(work, "Kaldi GMM, small LM", "kaldi", SMALL_LM, "static")


def full(work):
    gmm(work, "Kaldi GMM, full LM", "kaldi-full", FULL_LM, "static-full")


def english(work):
    peer = f"{sys.executable} {ROOT}/benchmarks/pocketsphinx_peer.py {DEV}"
    settings = ("maxhmmpf=1000 maxwpf=5 topn=2 ds=2", "maxhmmpf=3000 maxwpf=10", "")
    points = [command_point("PocketSphinx", each, f"{peer} {each}") for each in settings]
    points += ours("wfstasr", DEV, "", ENGLISH_SETTINGS)
    report(work, "English model", [*points, in_python("wfstasr", DEV)])


def ctc(work):
    import neural

    def timing(name, setting, make):
        heard, seconds = neural.best_of_three(make)
        return point(name, setting, seconds, heard)

    peer = neural.pyctcdecode(work)[0]
    points = [
        timing(
            "pyctcdecode",
            f"beam_width={width}" * (width != 100),
            lambda width=width: lambda s: peer.decode(s, width),
        )
        for width in (2, 10, 100)
    ]
    for beam in (12, 15, None, 35):
        points.append(
            timing(
                "wfstasr",
                f"beam={beam}" * bool(beam),
                lambda beam=beam: neural.our_decoder(beam=beam),
            )
        )
    report(work, "wav2vec2 scores, full LM", points)


def draw(work):
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure((10, 7), layout="constrained")
    for axes, path in zip(figure.subplots(2, 2).flat, sorted(work.glob("curve *.json"))):
        points = [each for each in json.loads(path.read_text()) if each.get("is_drawn", True)]
        for name in dict.fromkeys(each["name"] for each in points):
            own = [
                (each["seconds"], each["wer"], each["setting"])
                for each in points
                if each["name"] == name
            ]
            (line,) = axes.plot(*list(zip(*own))[:2], marker=".", label=name)
            axes.plot(
                *next(each[:2] for each in own if not each[2]),
                "o",
                ms=11,
                mfc="none",
                color=line.get_color(),
            )
        axes.set(
            title=path.stem.removeprefix("curve "), xscale="log", xlabel="seconds", ylabel="WER %"
        )
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.legend()
        axes.grid(alpha=0.3)
    figure.savefig(ROOT / "docs/pictures/curves.png", dpi=80)


if __name__ == "__main__":
    main(__doc__, [small, full, english, ctc, draw], ["gmm-decode-faster"])
