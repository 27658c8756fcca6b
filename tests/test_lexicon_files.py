"""Lexicons and lists of words, as spreadsheets and other toolkits save them."""

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr
from wfstasr.formats.dictionary import read_word_lines, read_words
from wfstasr.formats.keywords import read_keywords


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file").write_text(text)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "yes,Y EH S\nno,N OW",
        "yes;Y EH S;;\n;;;\nno;N OW;;",
        "yes,Y,EH,S\n,,,\nno,N,OW,",
        "yes, Y EH S # agreed, then\nno , N OW",
        '"yes","Y EH S"\n"no","N OW"',
        "My own words\n\nWord;Pronunciation\nyes;Y EH S\nno;N OW",
        "word\tphones\nyes\tY EH S\nno\tN OW",
        "yes;1,0;Y EH S\nno;1;N OW",
    ],
)
def test_a_table_is_read_as_a_lexicon(english, saved, text):
    assert wfstasr.Lexicon.read(saved(text), english.phones).lines() == ["yes Y EH S", "no N OW"]


def test_cells_of_several_phones_are_pronunciations_of_their_own(saved):
    assert wfstasr.Lexicon.read(saved("the,DH AH,DH IY")).lines() == ["the DH AH", "the DH IY"]


@pytest.mark.parametrize("line", [",COMMA K AA M AH", ";SEMI S EH M IY", "1,000 TH AW Z AH N D"])
def test_a_word_may_have_a_comma_or_semicolon(english, saved, line):
    assert wfstasr.Lexicon.read(saved(line), english.phones).lines() == [line]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("no N OW\nyes,Y EH S", "file:2: the word 'yes,Y' ends in a phone"),
        ("no,N OW\nyes,Y EH S\noh no,OW N OW", "file:3: 'oh no' has a space"),
        ("word,phones,notes\nno,N OW,ok", "file:1: the column 'notes' would be read as phones"),
        ("papa p aa p aa\nbhai bh aa", "file:2: 'bh' in the word 'bhai' is not a phone"),
        ("she sh iy\nghee gh iy\nkhi kh iy", "file:2: 'gh' in the word 'ghee' is not a phone"),
    ],
)
def test_an_unclear_line_is_named(english, saved, text, complaint):
    with pytest.raises(wfstasr.InputError, match=complaint):
        wfstasr.Lexicon.read(saved(text), english.phones)


@pytest.mark.parametrize("zeros", ["1.0 0.0 0.0 0.0", "1 0 0 0"])
def test_mfas_zeros_cost_what_no_numbers_do(english, saved, zeros):
    plain = ROOT / "graphs/home.dict"
    lines = [f"{word} {zeros} {' '.join(phones)}" for _, word, phones in read_word_lines(plain)]
    ours, usual = (
        wfstasr.Recognizer(model=english, lm=HOME_LM, lexicon=lexicon).decode(KITCHEN)
        for lexicon in (saved("\n".join(lines)), plain)
    )
    assert (ours.text, ours.cost) == (KITCHEN_TEXT, pytest.approx(usual.cost))


def test_each_of_mfas_zeros_has_its_own_default(saved):
    lexicon = wfstasr.Lexicon.read(saved("a 0.0 0.0 1.5 0.0 x"))
    assert lexicon.lines() == ["a 0.0100 0.00 1.50 1.00 x"]


def test_lists_of_words_have_trailing_comments(saved):
    path = saved("C# # a language\nlamp\t#new\nzorp,Z AO R P # made up\nhall")
    assert read_words(path) == ["C#", "lamp", "zorp", "hall"]
    assert [phones for _, _, phones in read_word_lines(path)] == [[], [], "Z AO R P".split(), []]


def test_pocketsphinxs_keywords_are_spotted(cli, english, saved):
    path = saved("the light /1e-12/ # a phrase\r\nkitchen/1.0E-30/\r\nzebra\t/.5/\r\nC# # too")
    assert read_keywords(path) == ["the light", "kitchen", "zebra", "C#"]
    path = saved("light /1e-12/ # one\nkitchen/1e-30/")
    status, output, (warning,) = cli("spot", KITCHEN, "--keywords", path)
    assert "the thresholds of" in warning and "kitchen" in warning and "ignored" in warning
    assert (status, [line.split()[-1] for line in output.splitlines()]) == (0, ["light", "kitchen"])
    for keywords in (path, str(path), ["light /1e-12/", "kitchen"]):
        (result,) = wfstasr.KeywordSpotter(keywords, model=english).spot(KITCHEN)
        assert [word.word for word in result.words] == ["light", "kitchen"]


@pytest.mark.parametrize("line", ["lamp /1e-20", "lamp /high/", "/1e-20/"])
def test_a_broken_threshold_is_named(saved, line):
    with pytest.raises(wfstasr.InputError, match="file:2: write a keyword alone"):
        read_keywords(saved(f"hall\n{line}"))
