"""Written forms in text for language models, in grammars and in scores, and the way back."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr.language.ngram.text import Corpus
from wfstasr.language.written.numbers import cardinal
from wfstasr.lexicon.guessing import Pronouncer


def sentences(text, **options):
    corpus = Corpus.read(text, **options)
    said = " ".join(corpus.words[item] for item in corpus.items)
    return [each.strip() for each in said.split("</s>") if each.strip()]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("A 12 oz. latte, please.", ["a twelve ounces latte please"]),
        ("It is 1 oz. Take it.", ["it is one ounce", "take it"]),
        (
            "On Jan. 5 it was -5 and 1/2 of it",
            ["on january fifth it was minus five and one half of it"],
        ),
        ("The Q&A cost $5 million.", ["the q and a cost five million dollars"]),
        ("Add 2 1/2 tsp of it", ["add two and a half teaspoons of it"]),
        ("Play the mp3 for $contact", ["play the mp3 for $contact"]),
        ("Put 2 in the box", ["put two in the box"]),
        ("Das ist nicht 21 km", ["das ist nicht einundzwanzig kilometer"]),
    ],
)
def test_text_is_read_as_it_would_be_said(written, said):
    assert sentences([written]) == said


def test_a_small_text_keeps_each_reading():
    assert sentences(["Yes. A 12 oz. latte. No."], every_reading=True)[3:] == [
        "a twelve ounce latte"
    ]


def test_wrapped_paragraphs_are_joined_and_lists_are_not(tmp_path):
    said = [f"give me {'a really ' * (n % 7)}large latte with some milk" for n in range(40)]
    paragraph = " ".join(f"{each.capitalize()}." for each in said)
    (tmp_path / "wrapped").write_text(f"The title\n{textwrap.fill(paragraph, 50)}\n\nThe end\n")
    assert sentences(tmp_path / "wrapped") == ["the title", *said, "the end"]
    (tmp_path / "listed").write_text("\n".join([said[0]] * 40))
    assert sentences(tmp_path / "listed") == [said[0]] * 40


def test_a_grammars_written_forms_have_each_reading():
    graph = wfstasr.build_graph(grammar=["12 oz.", "1/2", "1984"])
    own = graph.labels.own
    sounds = {word: [own.pronunciation(n) for n in own.numbers_of(word)] for word in own.words}
    assert {"AA Z", "AW N S", "AW N S AH Z"} <= set(sounds["oz"])
    assert {"W AH N HH AE F", "AH HH AE F", "HH AE F"} <= set(sounds["1/2"])
    assert {each.split()[0] for each in sounds["1984"]} >= {"N", "W"}


def test_another_languages_lexicon_names_its_numbers():
    names = "zwei drei vier fünf sechs sieben acht neun zehn elf zwölf".split()
    lexicon = wfstasr.Lexicon.from_pronunciations(
        [(name, [n], 1.0) for n, name in enumerate(names)], [f"p{n}" for n in range(11)]
    )
    pronouncer = Pronouncer(lexicon, wfstasr.G2P.train(lexicon))
    assert pronouncer.pronounce(["12"])[0][0][0] == "p10"


def test_a_score_takes_any_reading_of_a_written_form():
    def errors(said, heard):
        return wfstasr.score({"a": said}, {"a": heard}).wer

    assert errors("a 12 oz. latte for $3.50", "a twelve ounce latte for three fifty") == 0
    assert errors("on january the fifth", "On Jan. 5.") == 0
    assert errors("it is -5", "it is five") > 0 and errors("it is 2.5", "it is twenty five") > 0


def written(said):
    timed = [wfstasr.Word(word, n, n + 1, 0, None, "") for n, word in enumerate(said.split())]
    return wfstasr.as_written(wfstasr.Result("", timed)).text


@pytest.mark.parametrize(
    ("said", "text"),
    [
        ("about twenty one dollars", "about $21"),
        ("FIVE DOLLARS AND FIVE CENTS", "$5.05"),
        ("two million dollars", "$2 million"),
        ("one of the first two", "one of the first two"),
        ("a second a day", "a second a day"),
        ("minus two point five degrees", "-2.5°"),
        ("five percent of twelve ounces", "5% of 12 oz"),
        ("march the third nineteen eighty four", "March 3rd, 1984"),
        ("at seven thirty p m", "at 7:30 p.m."),
        ("the twenty first may be late", "the 21st may be late"),
        ("a hundred and five or a thousand", "105 or 1,000"),
    ],
)
def test_the_way_back(said, text):
    assert written(said) == text


@given(st.integers(10, 10**12 - 1))
def test_any_number_is_written_back(number):
    assert written(" ".join(cardinal(number))) == f"{number:,}"


def test_no_form_reaches_into_another_segment():
    words = [wfstasr.Word(word, n, n + 1, 0, None, "") for n, word in enumerate(["twenty", "one"])]
    whole = wfstasr.Result("", words, segments=[wfstasr.Result("", [word]) for word in words])
    assert wfstasr.as_written(whole).text == "20 one"
