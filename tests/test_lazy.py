"""Composition during search, swapping G, and adding words."""

import math

import pytest
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT
from toys import PHONES, arpa_text, lexicon_of, random_scores, toy_sources

import wfstasr
from wfstasr.graph import compiling, compose

COOKING_LM = ROOT / "lm/cooking.arpa"


@pytest.fixture(params=["own HCL", "shared HCL"])
def either_hcl(request, monkeypatch, tmp_path):
    monkeypatch.setenv("WFSTASR_CACHE", str(tmp_path / "cache"))  # its keys do not know the choice
    monkeypatch.setattr(compiling, "_OWN_WORDS", 0 if request.param == "shared HCL" else 10**6)


def summary(recognizer, seed, frames=30):
    result = recognizer.decode(random_scores(seed, frames), scores=True)
    return pytest.approx(result.cost, abs=2e-3), [(w.word, w.start, w.end) for w in result.words]


def assert_same(one, other, seed):
    (cost, words), (other_cost, other_words) = summary(one, seed), summary(other, seed)
    assert cost.expected == other_cost and words == other_words


@pytest.mark.parametrize("seed", range(12))
def test_lazy_and_static_graphs_give_the_same_path(seed, tmp_path, monkeypatch):
    _, entries, _, sources = toy_sources(seed, tmp_path, word_count=14)
    static = wfstasr.Recognizer(**sources, static=True)
    sources |= {"lexicon": lexicon_of([*entries, ("unused", (0, 1, 2, 0), 1.0)])}
    monkeypatch.setattr(compiling, "_OWN_WORDS", 0)
    wfstasr.build_graph(**sources, static=False).save(tmp_path / "lazy")
    lazy = wfstasr.Recognizer(graph=tmp_path / "lazy")
    assert static.graph.is_static and not lazy.graph.is_static
    assert_same(static, lazy, seed)


def test_words_that_differ_only_in_case_keep_their_own_spelling(either_hcl, tmp_path):
    toy, *_ = toy_sources(0, tmp_path, word_count=2)
    lexicon = lexicon_of([("us", (0,), 1.0), ("go", (1,), 1.0)])
    model = wfstasr.ngram.train(["US go us"] * 5, smoothing="maximum-likelihood", raw=True)
    recognizer = wfstasr.Recognizer(model=toy.model, lexicon=lexicon, lm=model, static=False)
    assert recognizer.decode(random_scores(0, 20), scores=True).text == "US go us"


@pytest.mark.parametrize("options", [{}, {"beam": 7, "max_active": 40}])
@pytest.mark.parametrize("seed", range(4))
def test_evicting_the_cache_changes_no_result(seed, options, tmp_path, monkeypatch):
    *_, sources = toy_sources(2 + 4 * seed, tmp_path, word_count=40)
    utterances = [random_scores(n, 300) for n in range(3)]
    roomy = wfstasr.Recognizer(**sources, **options, static=False)
    expected = [roomy.decode(scores, scores=True) for scores in utterances]
    restarts, restart = [], compose.Composition.restart
    monkeypatch.setattr(compose, "_FIRST_CAPACITY", 16)
    monkeypatch.setattr(
        compose.Composition, "restart", lambda *a: restarts.append(1) or restart(*a)
    )
    cramped = wfstasr.Recognizer(**sources, **options, static=False, graph_memory=1e-6)
    assert [cramped.decode(scores, scores=True) for scores in utterances] == expected
    assert len(restarts) > 3


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_adding_words_equals_building_with_them(either_hcl, seed, static, tmp_path):
    toy, entries, table, sources = toy_sources(seed, tmp_path, word_count=6)
    new = [("new1", (2, 2, 1, 0), 1.0), ("new2", (seed % 3,), 1.0), ("w1", (1, 1, 1, 1), 1.0)]
    spelled = {word: " ".join(PHONES[p] for p in phones) for word, phones, _ in new}
    live = wfstasr.Recognizer(**sources, static=static)
    live.add_words({"new1": spelled["new1"]}, probability=0.9)
    live.add_words({"w1": spelled["w1"]})
    live.graph.save(tmp_path / "saved")
    live = wfstasr.Recognizer(graph=tmp_path / "saved")
    live.add_words({"new2": [spelled["new2"]]}, probability=0.5)
    table |= {("new1",): (math.log10(0.9), 0), ("new2",): (math.log10(0.5), 0)}
    (tmp_path / "more.arpa").write_text(arpa_text(table))
    rebuilt = wfstasr.Recognizer(
        model=toy.model, lexicon=lexicon_of(entries + new), lm=tmp_path / "more.arpa"
    )
    for n in range(4):
        assert_same(live, rebuilt, n)


def test_an_added_word_is_heard_and_outlasts_a_swap(either_hcl, english):
    text = (ROOT / "lm/home.txt").read_text().replace("kitchen", "garden")
    recognizer = wfstasr.Recognizer(model=english, lm=wfstasr.ngram.train([text]))
    assert "kitchen" not in recognizer.decode(KITCHEN).text
    recognizer.add_words(["kitchen"])
    assert recognizer.decode(KITCHEN).text == KITCHEN_TEXT
    recognizer.use(lm=wfstasr.ngram.train([text], order=2))
    assert recognizer.decode(KITCHEN).text == KITCHEN_TEXT
    with pytest.raises(wfstasr.InputError, match="'QQ' in the word 'odd'"):
        recognizer.add_words({"odd": "QQ"})
    assert recognizer.decode(KITCHEN).text == KITCHEN_TEXT


def test_named_models_stay_loaded_and_a_failed_swap_changes_nothing(home_graph, tmp_path):
    recognizer = wfstasr.Recognizer(graph=home_graph)
    home = recognizer.graph
    recognizer.use("cooking", lm=COOKING_LM)
    cooking = recognizer.decode(KITCHEN).text
    assert cooking != KITCHEN_TEXT and recognizer.names == ["default", "cooking"]
    (tmp_path / "cut.arpa").write_text(HOME_LM.read_text()[:900])
    with pytest.raises(wfstasr.InputError, match=r"cut\.arpa:\d+: "):
        recognizer.use("cooking", lm=tmp_path / "cut.arpa")
    assert recognizer.decode(KITCHEN).text == cooking
    recognizer.use("default")
    assert recognizer.graph is home
    recognizer.unload("cooking")
    with pytest.raises(wfstasr.InputError, match="default"):
        recognizer.use("cooking")


def test_the_command_line_swaps_g_and_adds_words(cli, home_graph, tmp_path):
    (tmp_path / "words").write_text("# not in the cooking model\nlight\nKitchen K IH CH AH N\n")
    arguments = ["decode", KITCHEN, "--graph", home_graph, "--lm", COOKING_LM]
    assert "light" not in cli(*arguments)[1]
    assert (
        cli(*arguments, "--add-words", tmp_path / "words")[1]
        == "kitchen turn on the light in the Kitchen\n"
    )


def test_with_no_options_it_takes_english_dictation(cli):
    status, out, _ = cli("decode", KITCHEN)
    assert (status, out) == (0, f"kitchen {KITCHEN_TEXT}\n")


def test_tuning_improves_on_bad_weights_and_draws_them(cli, home_graph, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib", reason="the extra [plot] is not installed")
    (tmp_path / "wav.scp").write_text(f"a {KITCHEN}\nb {KITCHEN}\n")
    (tmp_path / "text").write_text(f"a {KITCHEN_TEXT}\nb {KITCHEN_TEXT}\n")
    recognizer = wfstasr.Recognizer(graph=home_graph, lm_weight=8, word_penalty=-9)
    scorer, calls = type(recognizer.graph.model.scorer), []
    monkeypatch.setattr(
        scorer, "__call__", lambda s, x, call=scorer.__call__: calls.append(len(x)) or call(s, x)
    )
    tuning = wfstasr.tune(recognizer, tmp_path, jobs=2)
    frames_scored = sum(calls)
    recognizer.decode(KITCHEN)
    assert frames_scored == 2 * (sum(calls) - frames_scored) > 0  # each recording is scored once
    assert tuning.best.score.errors < tuning.start.score.errors
    recognizer.options = tuning.best.options
    assert wfstasr.score(tmp_path, recognizer.decode_all(tmp_path)) == tuning.best.score
    status, out, _ = cli("tune", tmp_path, "--graph", home_graph, "--plot", tmp_path / "beams.png")
    assert status == 0 and "best:" in out and (tmp_path / "beams.png").read_bytes()[1:4] == b"PNG"
