"""Words, sentences and letter case in scripts other than English's."""

import pytest

from wfstasr.words import CaselessIndex, plain_words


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
