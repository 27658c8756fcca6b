from itertools import islice, product

import numpy as np
import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from spelling import LETTERS, said
from toys import cheapest_reading, random_scores, toy_sources

import wfstasr
from wfstasr.formats.hotwords import read_hotwords


@pytest.mark.parametrize("seed", range(8))
def test_against_brute_force_on_lazy_static_and_openfst_graphs(seed, tmp_path):
    toy, entries, table, sources = toy_sources(seed, tmp_path, 2)
    hotwords, scores = {"w0 w1": 1.0, "w1": -0.3, "w1 w1 w0": 2.0}, random_scores(seed, 5)

    def cost(words):
        bonus = sum(
            weight * len(phrase)
            for text, weight in hotwords.items()
            for phrase in [tuple(text.split())]
            for n in range(len(words))
            if words[n : n + len(phrase)] == phrase
        )
        return cheapest_reading(table, words) - 3 * bonus

    best = toy.brute_force(entries, cost, scores)[0]
    lazy = wfstasr.build_graph(**sources, static=False)
    for graph in (lazy, lazy.as_static(), wfstasr.Graph.from_fst(lazy.to_fst(), toy.model)):
        asr = wfstasr.Recognizer(graph=graph, confidence=False, hotword_bonus=3)
        assert asr.decode(scores, scores=True, hotwords=hotwords).cost == pytest.approx(
            best, abs=1e-3
        )


def test_a_gmm_hears_a_hotword_that_its_lm_lacks_for_that_call_only(cli, tmp_path):
    (tmp_path / "lm").write_text(HOME_LM.read_text().replace("kitchen", "chicken"))
    asr = wfstasr.Recognizer(lm=tmp_path / "lm")
    assert asr.decode(KITCHEN, hotwords=["Kitchen", "zeppelin"]).words[-1].word == "Kitchen"
    assert asr.decode(KITCHEN).words[-1].word == "chicken"
    (tmp_path / "hot").write_text("\ufeff# rooms\r\n\r\nthe kitchen\t1.5\r\nhall :2\r\n")
    output = cli("decode", KITCHEN, "--lm", tmp_path / "lm", "--hotwords", tmp_path / "hot")
    assert output[:2] == (0, f"kitchen {KITCHEN_TEXT}\n")


@pytest.mark.parametrize("lm", [None, HOME_LM])
def test_ctc_spells_a_hotword_and_a_part_of_one_earns_nothing(lm):
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), lm=lm)
    scores = np.logaddexp(said("the catelyn") - 0.2, said("the katelyn") - 2)
    plain = asr.decode(scores, scores=True)
    assert plain.text.lower() == "the catelyn"
    assert asr.decode(scores, scores=True, hotwords=["Katelyn"]).words[1].word == "Katelyn"
    partial = asr.decode(scores, scores=True, hotwords=["kate", "lyn", "katelyn jones smith"])
    assert (partial.text, partial.cost) == (plain.text, pytest.approx(plain.cost, abs=1e-3))


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("on\t0,5", ("on", 0.5)),
        ("on : 2", ("on", 2)),
        ("on :-1", ("on", -1)),
        ("Windows 10", ("Windows 10", 1)),
        ("Python 3.5", ("Python 3.5", 1)),
        ("route 66 \t 2  # the road", ("route 66", 2)),
        ("C# # a language", ("C#", 1)),
        ("gate #2", ("gate #2", 1)),
        ("lamp, 2 :1", ("lamp, 2", 1)),
        ("10:05", ("10:05", 1)),
        ("1,000", ("1,000", 1)),
    ],
)
def test_a_weight_is_told_from_a_phrase(line, entry, tmp_path):
    (tmp_path / "hot").write_text(line)
    assert read_hotwords(tmp_path / "hot") == dict([entry])


def test_a_bad_weight_is_one_error_and_a_foreign_word_one_warning(cli, tmp_path, home_graph):
    arguments = "decode", KITCHEN, "--graph", home_graph, "--hotwords", tmp_path / "hot"
    for content, wanted, complaint in (
        ("on\nroute :66", 2, "hot:2: a number"),
        ("on,2", 2, "hot:1: if 2 is a weight"),
        ("on -1", 2, "hot:1: if -1"),
        ("漢字", 0, "'漢字'"),
    ):
        (tmp_path / "hot").write_text(content)
        status, _, (message,) = cli(*arguments)
        assert status == wanted and complaint in message


def test_a_negative_weight_adds_no_word():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), lm=HOME_LM, unknown_cost=np.inf)
    texts = [
        asr.decode(said("the lamp"), scores=True, hotwords={"lamp": w}).text for w in (-0.1, 1)
    ]
    assert "lamp" not in texts[0] and texts[1] == "the lamp"


@pytest.mark.parametrize(("count", "share"), [(125, 1), (4000, 1 / 2)])
def test_a_long_list_shares_out_its_bonus_but_not_its_penalties(count, share):
    asr, scores = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS)), said("red lamp")
    others = ["".join(letters) for letters in islice(product("bcfghijk", repeat=5), count - 1)]
    hotwords = dict.fromkeys([*others, "lamp"], 1.0) | {"red": -0.1}
    plain, biased = (asr.decode(scores, scores=True, hotwords=each) for each in (None, hotwords))
    assert plain.cost - biased.cost == pytest.approx(15 * (share - 0.1), abs=1e-3)


@pytest.mark.parametrize("space", ["|", "▁"])
@pytest.mark.parametrize("spoken", ["我要喝_", "我 要 喝 _", "我要喝_ok"])
@pytest.mark.parametrize("hotword", ["茶", "喝茶", "喝 茶"])
def test_chinese_hotwords_match_with_or_without_spaces(space, spoken, hotword):
    tokens = ["<blank>", space, *"我要喝查茶ok"]

    def scores_of(last):
        text = spoken.replace("_", last).replace(" ", space)
        return np.where(np.eye(len(tokens))[[tokens.index(letter) for letter in text]], 0, -14.0)

    scores = np.logaddexp(scores_of("查") - 0.3, scores_of("茶") - 1.35)
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(tokens))
    assert "查" in asr.decode(scores, scores=True).text
    heard = asr.decode(scores, scores=True, hotwords=[hotword]).text
    assert heard.replace(" ", "") == spoken.replace(" ", "").replace("_", "茶")


def test_a_gmm_has_half_the_bonus_in_a_list_of_500(home_graph):
    asr = wfstasr.Recognizer(graph=home_graph)
    others = map(" ".join, islice(product(["fan", "hall", "radio"], repeat=6), 499))
    plain, biased = (asr.decode(KITCHEN, hotwords=each) for each in (None, ["light", *others]))
    assert plain.cost - biased.cost == pytest.approx(asr.options.hotword_bonus / 2, abs=1e-2)


def test_added_words_look_ahead_to_few_intervals_in_any_order(home_graph):
    """With scattered labels, a long list of words takes quadratic time."""
    words = ["".join(each) for each in product("bdkmt", "aiu", "lnsp", "eo")]
    np.random.default_rng(0).shuffle(words)
    asr = wfstasr.Recognizer(graph=home_graph)
    asr.add_words(words)
    own = asr.graph.labels.own
    added = own.select(np.flatnonzero(np.isin(own.word, own.find(words))))
    assert added.tree_order().tolist() == list(range(len(added)))


def test_too_many_words_to_guess_are_refused(home_graph):
    words = ["zq" + "".join(each) for each in islice(product("bcfghijk", repeat=5), 20_001)]
    with pytest.raises(wfstasr.InputError, match="lacks 20,001 words of the hotwords"):
        wfstasr.Recognizer(graph=home_graph).decode(KITCHEN, hotwords=words)
