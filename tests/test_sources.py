"""ARPA files and lexicons as people save them, and the checks that they agree."""

import gzip
import lzma

import numpy as np
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from toys import arpa_text, random_ngrams

import wfstasr
from wfstasr.formats import arpa

ARPA = arpa_text(random_ngrams(np.random.default_rng(0), ["a", "b", "é", "#0", "12"], 3))
LEXICON = "turn T ER N\non AA N\non AO N\nthe DH AH\nlight L AY T\nin IH N\nkitchen K IH CH AH N\n"


def content(path):
    model = wfstasr.NgramModel.read(path)
    return model.words, [[column.tolist() for column in level] for level in model.levels]


def saved(folder, data, name="file"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / name


AS_SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "spaces for tabs": lambda text: text.replace("\t", "  "),
    "trailing and leading spaces": lambda text: text.replace("\n", " \t\n "),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "comments": lambda text: text.replace("\n", "\n# a note\n"),
    "no last newline": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}
ARPA_AS_SAVED = AS_SAVED | {
    "preamble": lambda text: "About this model\n\\data\\\nngram 1=nr\n\\1-grams:\n\\end\\\n" + text,
    "upper-case headings": lambda text: text.replace("\\data", "\\DATA").replace(
        "ngram 2=", "NGRAM  2 = "
    ),
    "empty top order": lambda text: text.replace("\n\n\\1", "\nngram 4=0\n\\1").replace(
        "\\end", "\\4-grams:\n\\end"
    ),
    "empty top order without a heading": lambda text: text.replace("\n\n\\1", "\nngram 4=0\n\\1"),
    "exponents": lambda text: text.replace("\ta\t", "e+00\ta\t"),
}


@pytest.mark.parametrize("change", ARPA_AS_SAVED)
def test_arpa_files_as_people_save_them(tmp_path, change):
    assert content(saved(tmp_path, ARPA_AS_SAVED[change](ARPA))) == content(saved(tmp_path, ARPA))


def test_blocks_may_end_anywhere(tmp_path, monkeypatch):
    expected = content(saved(tmp_path, ARPA))
    monkeypatch.setattr(arpa, "_BLOCK_BYTES", 41)
    assert content(saved(tmp_path, ARPA)) == expected


def test_a_missing_prefix_or_back_off_is_implied(tmp_path):
    text = "\\data\\\nngram 1=2\nngram 2=1\nngram 3=1\n\\1-grams:\n-1 a -.5\n-2 b\n\\2-grams:\n-3 b b\n\\3-grams:\n-.25 a b a\n\\end\\"
    model = wfstasr.NgramModel.read(saved(tmp_path, text))
    assert model.log_probabilities(np.array([[0, 1, 0], [-1, 0, 1], [-1, 1, 0]])).tolist() == [
        -0.25,
        -2.5,
        -1,
    ]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[: text.index("\\3-grams") + 30], r"file:\d+: .*cut short"),
        (lambda text: text.replace("\\end\\", ""), r"file:\d+: .*cut short"),
        (lambda text: text.replace("ngram 1=7", "ngram 1=9"), "promises 9 1-grams but there are 7"),
        (lambda text: text.replace("\tb\t", "\tzebra\t"), r"file:\d+: 'b' in the 2-gram"),
        (lambda text: text.replace("\ta\t", "x\ta\t"), "file:7: expected a log10 probability"),
        (lambda text: text.replace("\ta\t", "\ta\tnan "), "file:7: expected a log10 probability"),
        (lambda text: text.encode("latin-1"), "file:9: this is not UTF-8"),
        (lambda text: text.encode("utf-16"), "file:1: this is not UTF-8"),
        (lambda text: gzip.compress(text.encode())[:200], "cut short"),
        (lambda text: "just some words", "not an ARPA"),
    ],
)
def test_bad_arpa_files_are_diagnosed(tmp_path, damage, complaint):
    with pytest.raises(wfstasr.InputError, match=complaint):
        wfstasr.NgramModel.read(saved(tmp_path, damage(ARPA)))


def entries(path, model):
    lexicon = wfstasr.Lexicon.read(path, model.phones)
    return [
        (lexicon.words[w].lower(), lexicon.pronunciation(n)) for n, w in enumerate(lexicon.word)
    ]


LEXICON_AS_SAVED = AS_SAVED | {
    "cmudict": lambda text: (
        ";;; CMUdict\n" + text.upper().replace("ON AO", "ON(1)  AO1").replace("AH", "AH0")
    ),
    "sphinx": lambda text: text.replace("on AO", "on(2)\tAO"),
    "remarks": lambda text: text.replace("L AY T", "L AY T # a noun"),
    "lower-case phones": str.lower,
    "repeated": lambda text: text + text,
}


@pytest.mark.parametrize("change", LEXICON_AS_SAVED)
def test_lexicons_as_people_save_them(english, tmp_path, change):
    expected = entries(saved(tmp_path, LEXICON), english)
    assert len(expected) == 7
    assert entries(saved(tmp_path, LEXICON_AS_SAVED[change](LEXICON)), english) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (LEXICON + "fan F QQ N\n", "file:8: 'QQ' in the word 'fan' is not a phone"),
        (LEXICON + "fan\n", "file:8: the word 'fan' has no phones"),
        ("", "no words"),
    ],
)
def test_a_bad_lexicon_gets_one_message(cli, tmp_path, text, complaint):
    status, _, messages = cli(
        "build", "--lexicon", saved(tmp_path, text), "--lm", HOME_LM, "-o", tmp_path / "g"
    )
    assert status == 2 and len(messages) == 1 and complaint in messages[0]
    assert not (tmp_path / "g").exists()


def test_case_is_bridged_and_missing_words_are_named(cli, tmp_path):
    lm = saved(tmp_path, HOME_LM.read_text().upper(), "lm")
    status, out, messages = cli(
        "decode", KITCHEN, "--lexicon", saved(tmp_path, LEXICON), "--lm", lm, "--missing", "skip"
    )
    assert (status, out) == (0, f"kitchen {KITCHEN_TEXT.upper()}\n")
    assert all(word in messages[1] for word in ("FAN", "RADIO", "HALL", "BEDROOM", "OFF"))
    assert "letter case" in messages[0]


def test_the_an4_files_work_as_distributed(shared, english):
    an4 = shared / "data/an4"
    recognizer = wfstasr.Recognizer(model=english, lexicon=an4 / "an4.dic", lm=an4 / "an4.lm")
    assert wfstasr.score(an4 / "test", recognizer.decode_all(an4 / "test", jobs=2)).wer < 30
