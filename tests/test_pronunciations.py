"""Lexicons' probabilities, layers and alphabets; G2P; and learning from recordings."""

import io
import itertools
import math
import shutil

import numpy as np
import pynini
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT, need
from toys import Toy, random_scores

import wfstasr
from wfstasr._core.shipped import shipped
from wfstasr.lexicon.spelling import readings
from wfstasr.plots.diagrams import Diagram


def read(tmp_path, text, phones=None):
    (tmp_path / "lexicon").write_text(text)
    return wfstasr.Lexicon.read(tmp_path / "lexicon", phones)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 1.0 x\na 0.25 y\n", [("x", 1), ("y", 0.25)]),
        ("a\t0.5\t0.3\t1.2\t0.9\tx y\nb\tx\n", [("x y", 0.5)]),
        ("a 2 9\nb 9 f\n", [("2 9", 1)]),
        ("a 1 f\nb f 1\n", [("1 f", 1)]),
        ("a 1 1 f\nb 1 2\n", [("1 f", 1)]),
        ("a 0.5 2 9 6 f\n", [("2 9 6 f", 0.5)]),
        ("#0 x\na e\u0303 n\u0329 t͡ʃ\n", [("ẽ n\u0329 t͡ʃ", 1)]),
    ],
)
def test_probabilities_are_told_from_phones(tmp_path, text, expected):
    lexicon = read(tmp_path, text)
    assert lexicon.lookup("a") == [(phones, pytest.approx(p)) for phones, p in expected]
    lexicon.write(tmp_path / "again")
    assert wfstasr.Lexicon.read(tmp_path / "again").lines() == lexicon.lines()


@pytest.mark.parametrize(
    "text",
    [
        "kitchen K IH1 CH AH0 N\nbird B ER1 D\nboy B OY1",
        "kitchen ˈk ɪ t͡ʃ ə n\nbird b ɝː d\nboy b ɔj",
        "kitchen /ˈkɪ.tʃən/\nbird [bɝd]\nboy bɔɪ",
        "kitchen kʰ ɪ tʃ n\u0329\nbird b ɜː d\nboy b ɔɪ",
        'kitchen "k I tS @ n\nbird b 3` d\nboy b OI',
    ],
)
def test_alphabets_are_read_as_the_models_phones(english, tmp_path, text):
    assert read(tmp_path, text, english.phones).lines() == [
        "kitchen K IH CH AH N",
        "bird B ER D",
        "boy B OY",
    ]


def test_a_model_in_ipa_reads_x_sampa_and_arpabet(tmp_path):
    phones = ["sil", "ø", "œ", "ʁ", "f", "ɑ̃", "ʃ", "i", "ə", "ʌ"]
    assert read(tmp_path, "feu f 2\npeur f 9 R\nan A~", phones).lines() == [
        "feu f ø",
        "peur f œ ʁ",
        "an ɑ̃",
    ]
    assert read(tmp_path, "she SH IY1 AH0 AH1", phones).lines() == ["she ʃ i ə ʌ"]


def test_a_word_may_be_called_like_a_disambiguation_symbol(english, tmp_path):
    (tmp_path / "lm").write_text(HOME_LM.read_text().replace("kitchen", "#0"))
    (tmp_path / "lexicon").write_text(
        (ROOT / "graphs/home.dict").read_text().replace("kitchen", "#0")
    )
    sources = {"model": english, "lexicon": tmp_path / "lexicon", "lm": tmp_path / "lm"}
    for graph in (wfstasr.build_graph(**sources), wfstasr.Transducers.build(**sources).to_graph()):
        assert wfstasr.Recognizer(graph=graph).decode(KITCHEN).text.endswith("in the #0")


def test_silence_probabilities_cost_what_they_say(tmp_path):
    toy = Toy.make(0, pauses=1)
    lexicon = read(tmp_path, "x 0.8 0.3 1.5 0.7 a\ny 1.0 0.9 0.4 1.1 b\n", toy.model.phones)
    lm = wfstasr.ngram.train(["x y"], order=2, smoothing="maximum-likelihood")
    recognizer, patterns = wfstasr.Recognizer(model=toy.model, lexicon=lexicon, lm=lm), set()
    for seed in range(20):
        scores, costs = 3 * random_scores(seed, 9), {}
        for before, between, after in itertools.product((0, 1), repeat=3):
            chance = (
                0.8
                * (1.5 if before else 0.7)
                * (0.3 * 0.4 if between else 0.7 * 1.1)
                * (0.9 if after else 0.1)
            )
            phones = [20] * before + [4] + [20] * between + [9] + [20] * after
            costs[before, between, after] = (
                toy.align(phones, scores)[0] + (0.7 if before else 0.3) - math.log(chance)
            )
        patterns.add(min(costs, key=costs.get))
        assert recognizer.decode(scores, scores=True).cost == pytest.approx(
            min(costs.values()), abs=1e-3
        )
    assert len(patterns) > 3


def test_the_users_layer_comes_first_and_the_variant_is_reported(cli, tmp_path):
    (tmp_path / "mine").write_text("THE 0.9 DH IH\nthe(2) 0.0001 Z Z Z\nthe(3) 1.0 DH AH\n")
    layers = [tmp_path / "mine", "default"]
    words = wfstasr.Recognizer(lexicon=layers, lm=HOME_LM).decode(KITCHEN).words
    assert [(word.word, word.pronunciation) for word in words[2:4]] == [
        ("the", "DH AH"),
        ("light", "L AY T"),
    ]
    status, out, _ = cli(
        "lexicon", "lookup", "the", "on", "zorp", "--lexicon", layers[0], "--lexicon", "default"
    )
    assert (
        status == 0
        and "Z Z Z" in out
        and "DH IY" not in out
        and "AO N" in out
        and "Z AO R P  # guessed" in out
    )


def test_check_and_draw(cli, tmp_path):
    assert cli("lexicon", "check", ROOT / "graphs/home.dict")[1].startswith(
        "11 words, 13 pronunciations"
    )
    dot = cli("lexicon", "draw", "the")[1]
    assert all(f'[label="{label}"]' in dot for label in ("DH", "AH 0.5", "IY 0.5"))
    need(shutil.which("dot"), "Graphviz is not installed")
    diagram = Diagram.of([(0, 1, '"]; <b>&amp; \\N')], 0, [1])
    assert ">&quot;]; &lt;b&gt;&amp;amp; \\N</text>" in diagram._repr_svg_()


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("42", "forty two"),
        ("21st", "twenty first"),
        ("1984", "nineteen eighty four"),
        ("2005", "two thousand five"),
        ("1,200", "one thousand two hundred"),
        ("3.14", "three point one four"),
        ("9:05", "nine oh five"),
        ("$5", "five dollars"),
        ("1990s", "nineteen nineties"),
        ("50%", "fifty percent"),
        ("USB", "U S B"),
        ("u.s.a.", "U S A"),
        ("html", "H T M L"),
        ("DVDs", "D V D 's"),
        ("R2-D2", "R two D two"),
        ("XMLHttpRequest", "X M L H T T P request"),
        ("McDonald’s", "mcdonald 's"),
        ("o'clock", "o'clock"),
    ],
)
def test_how_written_words_are_read(word, said):
    assert (
        " ".join(p.text.upper() if p.is_letter else p.text.lower() for p in readings(word, True)[0])
        == said
    )


def test_missing_words_are_guessed_listed_and_can_be_passed_back(cli, tmp_path):
    (tmp_path / "lm").write_text(
        HOME_LM.read_text().replace("kitchen", "kittchen").replace("hall", "Café-42's")
    )
    status, out, messages = cli("build", "--lm", tmp_path / "lm", "-o", tmp_path / "graph")
    assert status == 0 and "kittchen" in messages[0] and " F AO R T IY T UW Z\n" in out
    assert wfstasr.Recognizer(graph=tmp_path / "graph").decode(KITCHEN).text.endswith("kittchen")
    (tmp_path / "corrected").write_text(out)
    layers = ["--lexicon", tmp_path / "corrected", "--lexicon", "default"]
    assert cli("build", "--lm", tmp_path / "lm", *layers, "-o", tmp_path / "graph")[:2] == (0, "")


def test_a_word_that_cannot_be_pronounced_is_named(cli, home_graph, tmp_path):
    (tmp_path / "lm").write_text(
        HOME_LM.read_text().replace("hall", "台所").replace("fan", "[noise]")
    )
    status, _, messages = cli("decode", KITCHEN, "--lm", tmp_path / "lm")
    assert status == 2 and "'台所'" in messages[0] and "--missing try" in messages[0]
    status, out, messages = cli("decode", KITCHEN, "--lm", tmp_path / "lm", "--missing", "try")
    assert (
        (status, out) == (0, f"kitchen {KITCHEN_TEXT}\n")
        and "台所" in messages[0]
        and "[noise]" in messages[0]
    )
    with pytest.raises(wfstasr.InputError, match="'---'"):
        wfstasr.Recognizer(graph=home_graph).add_words(["fine", "---"])


def invented_language(count, seed):
    """Cyrillic spelling with a digraph, a silent letter, a letter for two phones, and context."""
    random, sounds = (
        np.random.default_rng(seed),
        {"а": "a", "б": "b", "ц": "c", "тш": "c c", "ь": "", "я": "b a"},
    )
    for _ in range(count):
        chunks = ["б", *random.choice(list(sounds), random.integers(3, 8))]
        spoken = [
            "a" if c == "ц" and after == "а" else sounds[c]
            for c, after in zip(chunks, [*chunks[1:], ""])
        ]
        yield "".join(chunks), " ".join(filter(None, spoken))


def test_g2p_learns_another_language(cli, tmp_path, monkeypatch):
    (tmp_path / "lexicon").write_text("".join(f"{w} {p}\n" for w, p in invented_language(1500, 0)))
    unseen = dict(invented_language(200, 1))
    for options in ([], ["--compact"]):
        assert cli("g2p", "train", tmp_path / "lexicon", *options, "-o", tmp_path / "g2p")[0] == 0
        monkeypatch.setattr(
            "sys.stdin",
            io.TextIOWrapper(io.BytesIO("\r\n".join(unseen).upper().encode("utf-8-sig"))),
        )
        status, out, _ = cli("g2p", "apply", "--g2p", tmp_path / "g2p")
        assert status == 0 and sum(
            line == f"{w.upper()} {p}" for line, (w, p) in zip(out.splitlines(), unseen.items())
        ) > 0.97 * len(unseen)
    fst = wfstasr.G2P.load(tmp_path / "g2p").to_fst()
    path = pynini.shortestpath(pynini.accep("б я т ш", token_type=fst.input_symbols()) @ fst)
    assert path.project("output").rmepsilon().string(fst.output_symbols()) == "b b a c c"


def test_another_lexicon_gets_a_model_of_its_own_on_demand(tmp_path):
    (tmp_path / "lexicon").write_text("".join(f"{w} {p}\n" for w, p in invented_language(600, 0)))
    graph = wfstasr.build_graph(
        model=Toy.make(0).model,
        lexicon=tmp_path / "lexicon",
        lm=wfstasr.ngram.train(["ябьцаяяяяб"]),
    )
    assert graph.guessed.lookup("ябьцаяяяяб")[0][0] == "b a b a a b a b a b a b a b"
    assert any(
        entry.kind == "g2p" and entry.source == "lexicon" for entry in wfstasr.cache.entries()
    )


def test_the_shipped_model_is_small_and_gives_ranked_probabilities():
    assert shipped("english.g2p").stat().st_size < 5e6
    guesses = wfstasr.Pronouncer.of_g2p(None).pronounce(["plimmick", "tomatoe"], 5)
    assert guesses[0][0][0] == "P L IH M IH K"
    for found in guesses:
        chances = [chance for _, chance in found]
        assert (
            len(dict(found)) == 5
            and chances == sorted(chances, reverse=True)
            and sum(chances) <= 1.0001
        )


def test_a_pronunciation_is_learnt_from_recordings(cli, home_graph, tmp_path):
    word = wfstasr.Recognizer(graph=home_graph).decode(KITCHEN).words[-1]
    samples, rate = soundfile.read(KITCHEN)
    for number, margin in enumerate((0, 0.01)):
        soundfile.write(
            tmp_path / f"{number}.wav", samples[int((word.start - margin) * rate) :], rate
        )
    for spelling in (
        "kichon",
        "台所",
    ):  # G2P's first guess is wrong for one, and it has none for the other
        status, out, _ = cli("lexicon", "learn", spelling, tmp_path)
        best = out.splitlines()[0].split()[2:]
        assert (
            status == 0 and wfstasr.score({"w": "K IH CH AH N"}, {"w": " ".join(best)}).errors <= 3
        )
        (tmp_path / "learnt").write_text(out)
        recognizer = wfstasr.Recognizer(
            lm=wfstasr.ngram.train(
                [(ROOT / "lm/home.txt").read_text().replace("kitchen", "garden")]
            )
        )
        recognizer.add_words(tmp_path / "learnt")
        assert recognizer.decode(KITCHEN).words[-1].word == spelling
