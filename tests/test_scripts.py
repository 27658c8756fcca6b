"""Words, sentences and letter case in scripts other than English's."""

import pytest

from wfstasr import ngram
from wfstasr._core.words import CaselessIndex, plain_words
from wfstasr.language.ngram.text import Corpus


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("开灯。关门，好吗？「好」", "开灯 关门 好吗 好"),
        ("¿Qué tal? «Bien», „gut“ — ja…nein", "Qué tal Bien gut ja nein"),
        ("نعم، می\u200cروم؟ \u200fلا", "نعم می\u200cروم لا"),
        ("नमस्ते। ठीक॥ ไป\u200bมา", "नमस्ते ठीक ไป มา"),
        ("[noise], <unk>. !SIL (!SIL) {breath} Stop!", "[noise] <unk> !SIL !SIL {breath} Stop"),
        ("[two words]. yes,no--maybe", "two words yes no maybe"),
        ("'Get 'em,' she said, ‘now’.", "Get 'em she said now"),
        ("the dogs' po' don’t 't", "the dogs' po' don’t 't"),
        ("So do I. The U.S., plan b. (etc.)", "So do I The U.S. plan b. etc"),
        ("C++ AT&T $1,000.50. -5 3:30 50% col·legi", "C++ AT&T $1,000.50 -5 3:30 50% col·legi"),
    ],
)
def test_punctuation_is_dropped_in_every_script(written, words):
    assert plain_words(written) == words.split()


@pytest.mark.parametrize(
    ("word", "listed", "found"),
    [
        ("İzmir", "izmir", "izmir"),
        ("izmir", "İZMİR", "İZMİR"),
        ("Işık", "ışık", "ışık"),
        ("ışık", "IŞIK", "IŞIK"),
        ("Sık", "sik", None),
        ("SİK", "sık", None),
        ("Masse", "maße masse", "masse"),
        ("Maße", "masse maße", "maße"),
        ("Masse", "maße", None),
        ("STRASSE", "straße", "straße"),
        ("straße", "STRASSE", "STRASSE"),
        ("ΟΔΟΣ", "οδος", "οδος"),
        ("میروم", "می\u200cروم", "می\u200cروم"),
        ("Cafe\u0301", "café", "café"),
    ],
)
def test_lookup_ignores_case_but_not_spelling(word, listed, found):
    number = CaselessIndex(listed.split()).find(word)
    assert [*listed.split(), None][number] == found


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("开灯。关门！好，是．走", "开灯|关门|好 是|走"),
        ("یہ ہے۔ ሰላም። Բարև։ ok", "یہ ہے|ሰላም|բարև|ok"),
        ("\u200fمی\u200cروم ශ්\u200dරී 👩\u200d💻 ❤\ufe0f", "می\u200cروم ශ්\u200dරී"),
        ("col·legi צה״ל น้ำ\u200bดี co\u2060op", "col·legi צה״ל น้ำ ดี coop"),
        ("İzmir'de IŞIK, Irmak ılık", "izmir'de ışık ırmak ılık"),
        ("It is in İzmir, I think, with its big city", "it is in izmir i think with its big city"),
        ("Straße STRASSE Maße Masse MASSE", "straße straße maße masse masse"),
    ],
)
def test_text_for_a_language_model_is_read_in_every_script(written, meant):
    corpus = Corpus.read([written])
    assert " ".join(corpus.words[t] for t in corpus.items[1:-1]).replace(" </s> ", "|") == meant


def test_a_vocabulary_in_capitals_keeps_the_words_of_the_text():
    model = ngram.train(["ışık izmir straße yok"], vocabulary=["IŞIK", "İZMİR", "STRASSE"])
    assert model.words[3:] == ["izmir", "straße", "ışık"]
