"""Feed mangled files to every reader, under caps on memory and time, with kernels' indices checked.

Anything but an InputError or OSError is a finding, and its input is kept in the work folder.
"""

import argparse
import faulthandler
import io
import logging
import os
import random
import re
import resource
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SAMPLES, SPHINX = ROOT / "tests/data/stored", Path("/usr/share/pocketsphinx/test/data")
VOSK = ROOT / "tests/data/vosk"
MFA = '{"version": "3.0.0", "optional_silence_phone": "SIL", "silence_probability": 0.2, "phones": ["a"], "features": {"use_energy": 0, "frame_shift": 10, "max_f0": 800, "splice_left_context": 4, "splice_right_context": 4, "use_pitch": false}}'
MOST_BYTES, MOST_SECONDS = 4 << 30, 20
NUMBERS = [0, 1, -1, 2, 255, 256, 65535, 65536, 2**24, 2**31 - 1, -(2**31)]
WORDS = b'0 -1 1e999 nan inf 99999999999999999999 0.0 1e-320 ( ) [ ] < > { } | * + ; / \\ " # = \0 \xff'.split(
    b" "
)
JSGF = '#JSGF V1.0;\ngrammar g;\npublic <a> = /2/ turn (on {s=1} | off)+ [the <b>] | /1/ <GARBAGE> "a b";\n<b> = light* | <NULL> | <b> lamp;\n'
ABNF = '#ABNF 1.0 UTF-8;\nlanguage en;\nroot $a;\npublic $a = /2/ turn (on {s} | off)<1-3 /0.5/> [$b] | $GARBAGE;\n$b = "a b"!en | $NULL;\n'
XML = '<grammar xmlns="http://www.w3.org/2001/06/grammar" version="1.0" xml:lang="en" root="a"><rule id="a"><one-of><item weight="2" repeat="1-3">on<tag>x</tag></item><item><ruleref uri="#b"/></item></one-of></rule><rule id="b"><token>a b</token></rule></grammar>'
FSG = "FSG_BEGIN g\nNUM_STATES 3\nSTART_STATE 0\nFINAL_STATE 2\nTRANSITION 0 1 0.5 on\nTRANSITION 1 2 1.0\nFSG_END\n"
HOME_ASSISTANT = """language: en
intents:
  Lamp:
    data:
      - sentences: ["(<turn> on;[the] {name}[s]) [in {area:room}]", "{n}% {1..9,2:x} {free}"]
        slots: &fixed {domain: light}
        requires_context: {domain: [light], area: {slot: true}}
        excludes_context: *fixed
        expansion_rules: {turn: "(turn|switch)"}
lists:
  name: {values: [light, {in: "lamp[s]", out: 1, context: {domain: light}}]}
  n: {range: {from: 0, to: 9, step: 1, fractions: halves, multiplier: -1}}
  free: {wildcard: true}
skip_words: [please]
"""
RHASSPY = "[On]\nt = (turn | switch:turn)\n<t> on [the:] ($things){x!upper}\n; c\n\\[a] (0..9,2){n!float} (b c):(d e) <On.t> (:){y:z} $rhasspy/days\n"


def mangled(data, chooser):
    data = bytearray(data)
    for _ in range(chooser.choice([1, 1, 1, 2, 3, 8])):
        at = chooser.randrange(1 + min(len(data), chooser.choice([64, 1000, len(data), len(data)])))
        size, other = chooser.choice([1, 2, 4, 16, 200]), chooser.randrange(1 + len(data))
        kind, token = chooser.randrange(8), re.compile(rb"[\w.+-]+").search(data, at)
        if kind == 0:
            data[at : at + 1] = [chooser.randrange(256)]
        elif kind == 1:
            data[at : at + 4] = struct.pack("<i", chooser.choice(NUMBERS))
        elif kind == 2:
            data[at & ~3 : (at & ~3) + 4] = struct.pack("<i", chooser.choice(NUMBERS))
        elif kind == 3:
            del data[at : at + size if chooser.random() < 0.8 else None]
        elif kind == 4:
            data[at:at] = data[other : other + size] * chooser.choice([1, 1, 2, 500])
        elif kind == 5:
            data[at : at + size] = data[other : other + size].ljust(size)
        elif token:
            data[token.start() : token.end()] = chooser.choice(
                [*WORDS, *(b"%d" % n for n in NUMBERS)]
            )
    return bytes(data)


def resealed(data, original, chooser):
    """A stored file with a good checksum, and its header and arrays mangled in place."""
    import xxhash

    end = 36 + struct.unpack_from("<Q", original, 28)[0]
    if chooser.random() < 0.5:
        numbers = list(re.finditer(rb"-?\d+(\.\d+)?|null|true|false", original[36:end]))
        match, header = chooser.choice(numbers), original[36:end]
        value = chooser.choice(
            [b"null", b"true", b"[]", b"0.5", b"NaN", *(b"%d" % n for n in NUMBERS)]
        )
        header = header[: match.start()] + value + header[match.end() :]
        start = original[:28] + struct.pack("<Q", len(header)) + header
        data = start + bytes(-len(start) % 64) + original[end + -end % 64 :]
    else:  # as often in a small array as in a large one
        at = end + -end % 64 + int(chooser.choice(re.findall(rb'"offset":(\d+)', original[:end])))
        at = min(
            at + 2 * int(chooser.expovariate(1 / chooser.choice([4, 100, 3000]))),
            len(original) - 12,
        )
        data = (
            original[:at]
            + struct.pack("<i", chooser.choice([*NUMBERS, chooser.randrange(500)]))
            + original[at + 4 :]
        )
    return data[:-8] + xxhash.xxh3_64_digest(data[:-8])


def targets(folder):
    """For each reader: the files to mangle, as (path, content), and what to do with one."""
    import numpy as np

    import wfstasr
    from wfstasr.formats import hotwords, matrices, openfst, transcripts
    from wfstasr.formats.utterances import Inputs
    from wfstasr.language.ngram.loading import read_lm
    from wfstasr.lexicon.rules import RuleSet

    def texts(**contents):
        return [(folder / name.replace("_", "."), text.encode()) for name, text in contents.items()]

    def copies(*paths):
        return [(folder / path.name, path.read_bytes()) for path in paths]

    def within(source, *names):
        copy = shutil.copytree(source, folder / f"own-{source.name}")
        return [(copy / name, (copy / name).read_bytes()) for name in names]

    def hear(asr):
        model, noise = asr.graph.model, np.random.default_rng(0)
        asr.decode(
            noise.standard_normal((12, model.pdf_count)),
            scores=True,
            hotwords=asr.graph.labels.words[3:4],
        )
        if model.scorer:
            asr.decode(noise.standard_normal((12, model.features.base_dimension)))

    def use_model(path):
        model = wfstasr.load_model(path.parent)
        lexicon = wfstasr.Lexicon.from_pronunciations([("a", [0, 1], 1.0)], model.phones)
        asr = wfstasr.Recognizer(model=model, lexicon=lexicon, grammar=["a"])
        asr.decode(np.random.default_rng(0).standard_normal(3000) / 9, sample_rate=16000)

    def use_folder(path):
        asr = wfstasr.Recognizer(model=folder / "own-vosk")
        asr.decode(np.random.default_rng(0).standard_normal(3000) / 9, sample_rate=16000)

    def layer_kinds():
        sys.path.insert(0, str(ROOT / "tests"))
        import test_nnet3

        def peer(command):
            subprocess.run(command, shell=True, check=True, capture_output=True)

        for rows in test_nnet3.KINDS.values():
            test_nnet3.initialised(peer, Path(tempfile.mkdtemp(dir=folder)), rows)
        return [
            (path, path.read_bytes())
            for path in folder.glob("*/*")
            if path.name in ("binary", "text")
        ]

    def use_network(path):
        scorer = sys.modules["test_nnet3"].scorer_of(path, 3)
        scorer.within(np.ones((9, scorer.dimension), np.float32), 0, 9)

    def mfa():
        own = shutil.copytree(SAMPLES / "model", folder / "mfa", ignore=lambda *_: ["wfstasr.json"])
        (own / "final.mat").rename(own / "lda.mat")
        (own / "meta.json").write_text(MFA)
        archive = Path(shutil.make_archive(folder / "mfa", "zip", own))
        return [(path, path.read_bytes()) for path in (own / "meta.json", archive)]

    def load_all(source):
        for utterance in Inputs().utterances([source]):
            getattr(utterance.load(), "samples", None)

    def use_grammar(path):
        grammar = wfstasr.Grammar.read(path, depth=3)
        grammar.acceptor(), grammar.match("turn on the light")

    def saved(save, *arrays, **named):
        stream = io.BytesIO()
        save(stream, *arrays, **named)
        return stream.getvalue()

    trained, matrix = wfstasr.load_model(SAMPLES / "model"), np.ones((3, 13), np.float32)
    lm = wfstasr.ngram.read(ROOT / "lm/home.arpa")
    kaldi = (
        b"a \0BFM \4\3\0\0\0\4\15\0\0\0"
        + matrix.tobytes()
        + b"b \0BCM "
        + struct.pack("<ffii", 0, 1, 3, 2)
        + bytes(22)
        + b"c [ 1 2\n 3 4 ]\n"
    )
    wfstasr.Graph.load(SAMPLES / "static.graph").export(folder / "kaldi")
    for name, content in (
        ("a.ark", kaldi),
        ("a.wav", (ROOT / "examples/kitchen.wav").read_bytes()[:4000]),
    ):
        (folder / "data").mkdir(exist_ok=True)
        (folder / "data" / name).write_bytes(content)
    tables = {
        "wav.scp": "r a.wav\n",
        "segments": "u r 0.01 0.1\n",
        "utt2spk": "u s\n",
        "x.scp": "a a.ark:2[0:1,2:3]\n",
    }
    for name, text in tables.items():
        (folder / "data" / name).write_text(text)
    (folder / "slots").mkdir()
    (folder / "slots/things").write_text("light\n[a:] (lamp | bulb):light 2\n")
    english = wfstasr.load_model().phones
    return {
        "graph": lambda: (
            [
                (folder / f"{path.parent.name}-{path.name}", path.read_bytes())
                for path in SAMPLES.rglob("*.graph")
            ],
            lambda p: hear(wfstasr.Recognizer(graph=p, nbest=2)),
        ),
        "g2p": lambda: (
            copies(SAMPLES / "tiny.g2p"),
            lambda p: wfstasr.G2P.load(p).predict(["masume", "xi"], 2),
        ),
        "arpa": lambda: (
            copies(ROOT / "lm/home.arpa"),
            read_lm,
        ),
        "sphinx-lm": lambda: (
            copies(SPHINX / "turtle.lm.bin"),
            read_lm,
        ),
        "lexicon": lambda: (
            texts(a="on AA N\non(2) 0.5 AH N # x\nthe 1 0.2 1.0 1.0 DH AH0\nit ɪt\n"),
            lambda p: wfstasr.Lexicon.read(p, english).lines(),
        ),
        "rules": lambda: (
            copies(ROOT / "wfstasr/data/graphs/english.rules"),
            lambda p: RuleSet.read(p, english),
        ),
        "jsgf": lambda: (texts(a_gram=JSGF), use_grammar),
        "srgs": lambda: (texts(a_abnf=ABNF, a_grxml=XML), use_grammar),
        "home assistant": lambda: (texts(a_yaml=HOME_ASSISTANT), use_grammar),
        "rhasspy": lambda: (
            [*texts(a_ini=RHASSPY), (folder / "slots/things", b"light\n(a | 2):b{c!bool}\n")],
            lambda p: use_grammar(folder / "a.ini"),
        ),
        "fsg, fst text, phrases": lambda: (
            texts(
                a_fsg=FSG, a_txt="turn on\nturn off\n", b_fst="0 1 on on 0.5\n1 2 <eps> <eps>\n2\n"
            ),
            use_grammar,
        ),
        "openfst": lambda: (
            within(folder / "kaldi", "HCLG.fst", "words.txt"),
            lambda p: (
                openfst.read_symbols(p.parent / "words.txt"),
                hear(wfstasr.Recognizer(graph=p.parent, model=trained)),
            ),
        ),
        "kaldi model": lambda: (
            within(
                SAMPLES / "model",
                "final.mdl",
                "tree",
                "phones.txt",
                "final.mat",
                "mfcc.conf",
                "splice_opts",
                "wfstasr.json",
                "warps.npy",
            ),
            use_model,
        ),
        "sphinx model": lambda: (
            within(
                SPHINX / "an4_ci_cont",
                "mdef",
                "means",
                "variances",
                "mixture_weights",
                "transition_matrices",
                "feat.params",
            )
            + within(SPHINX / "tidigits/hmm", "mdef", "sendump"),
            use_model,
        ),
        "vosk network": lambda: (within(VOSK, "am/final.mdl"), use_folder),
        "vosk graph": lambda: (
            within(VOSK, "graph/HCLr.fst", "graph/Gr.fst", "graph/phones/word_boundary.int"),
            use_folder,
        ),
        "vosk features": lambda: (
            within(VOSK, *(str(p.relative_to(VOSK)) for p in VOSK.glob("[ci]*/*"))),
            use_folder,
        ),
        "nnet3 layers": lambda: (layer_kinds(), use_network),
        "mfa": lambda: (mfa(), lambda p: use_model(p if p.suffix == ".json" else p / "x")),
        "matrices": lambda: (
            [
                (folder / "a.ark", kaldi),
                (folder / "a.htk", struct.pack(">iihH", 3, 1, 52, 6) + matrix.tobytes()),
                (folder / "a.npy", saved(np.save, matrix)),
                (folder / "a.npz", saved(np.savez_compressed, a=matrix)),
            ],
            load_all,
        ),
        "data folder": lambda: (
            [(folder / "data" / n, (folder / "data" / n).read_bytes()) for n in (*tables, "a.wav")],
            lambda p: load_all(p if p.name == "x.scp" else p.parent),
        ),
        "tokens": lambda: (
            texts(a="<blank> 0\n| 1\na 2\n▁b 3\n", a_json='{"<pad>": 0, "##a": 1, "b": 2}'),
            lambda p: hear(wfstasr.Recognizer(model=wfstasr.ctc_model(p))),
        ),
        "lists": lambda: (
            texts(
                a="u on the light 2.5\nv off (x)\n",
                b='{"id": "u", "text": "on"}\n',
                c="[ 1 2.5 3 ]\n",
            ),
            lambda p: random.choice(
                [
                    hotwords.read_hotwords,
                    transcripts.read_transcripts,
                    matrices.read_vector,
                    lambda p: wfstasr.ngram.perplexity(lm, p),
                ]
            )(p),
        ),
    }


def fuzz(name, work, seconds):
    import wfstasr

    logging.disable(logging.CRITICAL)
    warnings.simplefilter("error", RuntimeWarning)
    folder, chooser, seen, runs = Path(tempfile.mkdtemp(dir=work)), random.Random(), set(), 0
    os.environ["WFSTASR_CACHE"] = str(folder / "cache")
    files, use = targets(folder)[name]()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    end = None
    while not end or time.monotonic() < end:
        path, original = files[runs % len(files)]
        data = mangled(original, chooser) if end else original  # the first round compiles
        path.unlink(missing_ok=True)
        path.write_bytes(
            resealed(data, original, chooser) if end and original[:7] == b"WFSTASR" else data
        )
        faulthandler.dump_traceback_later(MOST_SECONDS * (1 if end else 10), exit=True)
        try:
            use(path)
        except (wfstasr.InputError, OSError):
            pass
        except Exception as error:
            last = [
                f for f in traceback.extract_tb(error.__traceback__) if "wfstasr" in f.filename
            ][-1]
            if (place := f"{Path(last.filename).name}:{last.lineno}") not in seen:
                seen.add(place)
                kept = shutil.copy(path, work / f"{place}-{path.name}")
                print(f"{kept}: {error!r:.150}", flush=True)
        path.unlink()
        path.write_bytes(original)
        runs += 1
        end = end or (runs >= len(files) and time.monotonic() + seconds)
        if runs % 50 == 0:
            shutil.rmtree(folder / "cache", ignore_errors=True)
    shutil.rmtree(folder)
    print(f"| {name} | {runs:,} inputs | {len(seen)} findings |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", help="(default: all)")
    parser.add_argument("--seconds", type=float, default=120, help="for each reader")
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if os.environ.get("NUMBA_BOUNDSCHECK"):
        return fuzz(options.readers[0], options.work, options.seconds)
    checked = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(options.work / "kernels"),
        "OPENBLAS_NUM_THREADS": "1",
    }

    def apart(name):
        command = [
            sys.executable,
            "-X",
            "faulthandler",
            __file__,
            name,
            f"--seconds={options.seconds}",
            f"--work={options.work}",
        ]
        if status := subprocess.run(command, env=os.environ | checked).returncode:
            print(
                f"| {name} | stopped with status {status} | its input is left in {options.work} |",
                flush=True,
            )

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(apart, options.readers or targets(Path(scratch))))


if __name__ == "__main__":
    main()
