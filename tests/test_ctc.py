"""CTC graphs against greedy decoding, brute force and PyTorch's loss."""

import gzip
import itertools
import json
import math
import re

import numpy as np
import pytest
from conftest import HOME_LM, KITCHEN_TEXT, extra
from hypothesis import given
from hypothesis import strategies as st
from spelling import LETTERS, said
from toys import EXACT, arpa_text, cheapest_reading, random_ngrams

import wfstasr

# Tokens, and the text that each stands for.
TOKEN_SETS = {
    "letters": {"a": "a", "|": " ", "<blank>": "", "b": "b"},
    "SentencePiece": {"▁a": " a", "b": "b", "ab": "ab", "▁": " ", "a": "a", "<blk>": ""},
    "WordPiece": {"[PAD]": "", "a": " a", "##b": "b", "ab": " ab", "##a": "a", "b": " b"},
    "subword-nmt": {"a@@": "a", "<pad>": "", "a": "a ", "b": "b ", "ab": "ab ", "b@@": "b"},
}
MANY = {
    mark + "".join(p): mark.replace("▁", " ") + "".join(p)
    for mark in ("", "▁")
    for n in (1, 2, 3)
    for p in itertools.product("abcd", repeat=n)
} | {"<s>": "", "<blank>": ""}


def text_of(path, tokens):
    texts = list(tokens.values())
    return " ".join("".join(texts[n] for n, _ in itertools.groupby(path)).split())


def random_logs(seed, frames, width, sharpness=3):
    scores = sharpness * np.random.default_rng(seed).standard_normal((frames, width))
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


def sentences(tokens, scores):
    """The log probability of every path, by its text."""
    found = {}
    for path in itertools.product(range(len(tokens)), repeat=len(scores)):
        found.setdefault(text_of(path, tokens), []).append(scores[range(len(path)), path].sum())
    return found


@pytest.mark.parametrize("tokens", [*TOKEN_SETS.values(), MANY], ids=[*TOKEN_SETS, "many"])
def test_without_an_lm_it_is_greedy_decoding(tokens):
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(tokens), confidence=False, **EXACT)
    for seed in range(20):
        scores = random_logs(seed, 30, len(tokens), 1 + seed).repeat(1 + seed % 2, axis=0)
        result = asr.decode(scores, scores=True)
        assert result.text == text_of(scores.argmax(axis=1), tokens)
        assert result.acoustic_cost == pytest.approx(-scores.max(axis=1).sum(), abs=1e-3)


@pytest.mark.parametrize("name", TOKEN_SETS)
@pytest.mark.parametrize("seed", range(4))
def test_an_lm_unknown_words_and_hotwords_against_brute_force(name, seed, tmp_path):
    tokens, words = TOKEN_SETS[name], ["a", "ab", "aa", "bab"]
    table = random_ngrams(np.random.default_rng(seed), words, order=1)
    (tmp_path / "lm").write_text(arpa_text(table))
    scores, hot = random_logs(seed, 5, len(tokens)), {"a a": 1.0, "ab": 0.5} if seed % 2 else {}

    def cost(text, logs):
        known = [word for word in text.split() if word in words]
        spelled = sum(1 + 2 * len(word) for word in text.split() if word not in words)
        spelled += sum(  # a known word may be spelled too, if that is cheaper
            min(0, 1 + 2 * len(w) + math.log(10) * table[w,][0]) for w in known
        )
        bonus = sum(
            2 * weight * len(phrase.split()) * len(re.findall(f"(?= {phrase} )", f" {text} "))
            for phrase, weight in hot.items()
        )
        return cheapest_reading(table, known) + spelled - bonus - max(logs) / 0.5

    costs = {text: cost(text, logs) for text, logs in sentences(tokens, scores).items()}
    for static in (False, True):
        asr = wfstasr.Recognizer(
            model=wfstasr.ctc_model(tokens), lm=tmp_path / "lm", unknown_cost=1, static=static,
            lm_weight=0.5, hotword_bonus=2, blank_skip=1, nbest=4, lattice_beam=30, **EXACT,
        )  # fmt: skip
        result = asr.decode(scores, scores=True, hotwords=hot)
        assert result.cost == pytest.approx(min(costs.values()), abs=1e-3)
        assert [h.cost for h in result.nbest] == pytest.approx(sorted(costs.values())[:4], abs=1e-3)
        assert all(costs[h.text] == pytest.approx(h.cost, abs=1e-3) for h in result.nbest)


@pytest.mark.parametrize("tokens", TOKEN_SETS.values(), ids=TOKEN_SETS)
def test_h_c_l_and_g_composed_by_openfst_cost_what_our_graph_does(tokens, tmp_path):
    table = random_ngrams(np.random.default_rng(0), ["a", "ab", "aa", "bab"], order=2)
    (tmp_path / "lm").write_text(arpa_text(table))
    sources = {"model": wfstasr.ctc_model(tokens), "lm": tmp_path / "lm"}
    ours, theirs = (
        wfstasr.Recognizer(graph=graph, confidence=False, blank_skip=1, **EXACT)
        for graph in (
            wfstasr.build_graph(**sources),
            wfstasr.Transducers.build(**sources).to_graph(),
        )
    )
    for scores in (random_logs(seed, 14, len(tokens), 1 + seed) for seed in range(12)):
        wanted, found = (asr.decode(scores, scores=True) for asr in (ours, theirs))
        assert found.cost == pytest.approx(wanted.cost, abs=1e-3)
        assert found.text.split() == [w.word if w.pronunciation else "<unk>" for w in wanted.words]


@pytest.mark.parametrize("tokens", TOKEN_SETS.values(), ids=TOKEN_SETS)
def test_the_forward_score_sums_every_path_of_a_text(tokens):
    scores, aligner = (
        random_logs(0, 5, len(tokens)),
        wfstasr.Aligner(model=wfstasr.ctc_model(tokens)),
    )
    for text, logs in list(sentences(tokens, scores).items())[::7]:
        found = aligner.log_likelihood(scores, text, scores=True)
        assert found == pytest.approx(np.logaddexp.reduce(logs), abs=1e-4)


@given(st.text("abc", min_size=1, max_size=8), st.integers(0, 3))
def test_the_forward_score_is_pytorchs_ctc_loss(text, blank):
    torch, names = extra("torch"), ["a", "b", "c"]
    names.insert(blank, "<blank>")
    scores, targets = random_logs(len(text), 20, 4), torch.tensor([list(map(names.index, text))])
    loss = torch.nn.functional.ctc_loss(
        torch.tensor(scores[:, None]), targets, [20], [len(text)], blank, "sum"
    )
    aligner = wfstasr.Aligner(model=wfstasr.ctc_model(names))
    assert aligner.log_likelihood(scores, text, scores=True) == pytest.approx(
        -float(loss), abs=1e-3
    )


@pytest.fixture(scope="module")
def letters():
    return wfstasr.ctc_model(LETTERS)


def test_skipping_blanks_moves_no_word(letters):
    scores = said(KITCHEN_TEXT, gap=9)
    skipping, plain = (
        wfstasr.Recognizer(model=letters, lm=HOME_LM, blank_skip=n).decode(scores, scores=True)
        for n in (0.999, 1)
    )
    assert [(w.word, w.start, w.end) for w in skipping.words] == [
        (w.word, w.start, w.end) for w in plain.words
    ]
    assert skipping.cost == pytest.approx(plain.cost, abs=1e-3)
    assert (plain.words[0].start, plain.words[0].end) == (0.08, 0.94)  # tokens: 0.18 to 0.8


def test_unknown_words_are_spelled_unless_that_is_forbidden(letters, tmp_path):
    scores = said("turn on the zeppelin")
    wfstasr.build_graph(model=letters, lm=HOME_LM).save(tmp_path / "graph")
    asr = wfstasr.Recognizer(graph=tmp_path / "graph", rescore=HOME_LM, minimum_risk=True)
    assert asr.decode(scores, scores=True).text == "turn on the zeppelin"
    asr.use(lm="lm/cooking.arpa")
    asr.add_words(["turn"])
    words = asr.decode(scores, scores=True).words
    assert [word.pronunciation for word in (words[0], words[-1])] == ["T U R N", None]
    closed = wfstasr.Recognizer(model=letters, lm=HOME_LM, unknown_cost=math.inf)
    assert "zeppelin" not in closed.decode(scores, scores=True).text


def test_grammars_rejection_garbage_and_numbers(letters):
    asr = wfstasr.Recognizer(
        model=letters,
        grammar="#JSGF V1.0; grammar g; public <r> = call (R2-D2 | Zoë) {who} | play <GARBAGE>;",
    )
    assert asr.decode(said("call r two d two"), scores=True).slots == {"who": "R2-D2"}
    assert asr.decode(said("call zoe"), scores=True).text == "call Zoë"
    assert asr.decode(said("play some old songs"), scores=True).text == "play"
    assert not asr.decode(said("what a lovely morning"), scores=True).accepted
    asr.use(grammar="#JSGF V1.0; grammar g; public <r> = note <DICTATION>;", lm=HOME_LM)
    assert asr.decode(said("note the zeppelin"), scores=True).text == "note the zeppelin"


def test_alignment_explanation_and_streams(letters):
    scores = said(KITCHEN_TEXT)
    aligner, asr = wfstasr.Aligner(model=letters), wfstasr.Recognizer(model=letters, lm=HOME_LM)
    aligned = aligner.align(scores, "Turn on the lights in the kitchen.", scores=True)
    assert aligned.words[-1].start == asr.decode(scores, scores=True).words[-1].start
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(scores, "please bring several umbrellas", scores=True)
    assert wfstasr.explain(asr, scores, "turn on the lamp", scores=True).cause == "model"
    stream, pause = asr.stream(scores=True), said("", gap=60)
    chunks = np.array_split(np.concatenate([scores, pause, scores]), 23)
    results = [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()
    assert [result.text for result in results] == [KITCHEN_TEXT] * 2


@pytest.mark.parametrize("pieces", [["Ġcaf", "Ã©"], ["▁caf", "<0xC3>", "<0xA9>"], [*"café"]])
def test_pieces_that_are_bytes_and_letters_that_look_like_phones(pieces):
    model = wfstasr.ctc_model([*pieces, "<blank>", *"|ɛɔŋəu", "'s"])
    scores = 20 * np.eye(model.pdf_count)[: len(pieces)]
    for grammar in (None, ["café", "caf"]):
        asr = wfstasr.Recognizer(model=model, grammar=grammar, threshold=0)
        assert asr.decode(scores, scores=True).text == "café"


def test_phones_take_their_words_from_a_lexicon(tmp_path):
    names, path = ["AH", "B", "<blank>", "SH"], [1, 0, 0, 2, 0, 3]
    scores, model = np.log(np.eye(4)[path] + 1e-4), wfstasr.ctc_model(names)
    assert wfstasr.Recognizer(model=model).decode(scores, scores=True).text == "B AH AH SH"
    (tmp_path / "lexicon").write_text("buh B AH\nush AH SH\nbush B AH SH\n")
    grammar = ["buh ush", "bush"]
    asr = wfstasr.Recognizer(
        model=model, lexicon=tmp_path / "lexicon", grammar=grammar, threshold=0
    )
    assert asr.decode(scores, scores=True).text == "buh ush"
    assert asr.decode(np.delete(scores, 3, axis=0), scores=True).text == "bush"
    with pytest.raises(wfstasr.InputError, match="need lexicon="):
        wfstasr.Recognizer(model=model, grammar=grammar)


@pytest.mark.parametrize(
    "content",
    [
        "<blank>\n#\na\n|\n",
        "\ufeff# the tokens\r\n<blank>\t0\r\n\r\na 2\r\n# 1\r\n|  3\r\n#0 4\r\n",
        "<blank>\n#\na\n \n",
        "<blank> 0\n# 1\na 2\n  3\n",
        "<blank>\t0\n#\t-1.5\na\t-2\n▁\t-3.25\n",
        json.dumps({"a": 2, "#": 1, "|": 3, "<blank>": 0}, indent=1),
        json.dumps(["<blank>", "#", "a", "|"]),
    ],
)
def test_token_files_as_they_are_saved(content, cli, tmp_path):
    (tmp_path / "tokens.gz").write_bytes(gzip.compress(content.encode()))
    np.save(tmp_path / "x.npy", np.log(np.eye(4)[[2, 0, 2, 3, 1]] + 1e-9))
    output = cli("decode", tmp_path / "x.npy", "--scores", "--tokens", tmp_path / "tokens.gz")
    assert output == (0, "x aa #\n", [])


@pytest.mark.parametrize(
    ("tokens", "scores", "complaint"),
    [
        ("<blank>\na\n", np.zeros((3, 4)), "have 4 columns, but the model 'tokens' has 2 tokens"),
        ("<blank>\na\n", np.full((3, 2), 0.5), "add --probabilities"),
        ("<blank>\na\n", np.array([[0.5, 0.5], [0, 0], [0, 0]]), "add --probabilities"),
        ("b\na\n", np.zeros((3, 2)), "name it with --blank"),
        ("<blank>\na\na\n", np.zeros((3, 3)), "listed twice: 'a'"),
        ("<blank> 0\na 57\n", np.zeros((3, 2)), "tokens:2: 'a' has the column 57"),
    ],
)
def test_bad_scores_and_tokens(tokens, scores, complaint, cli, tmp_path):
    (tmp_path / "tokens").write_text(tokens)
    np.save(tmp_path / "x.npy", scores)
    status, out, (message,) = cli(
        "decode", tmp_path / "x.npy", "--scores", "--tokens", tmp_path / "tokens"
    )
    assert (status, out) == (2, "") and complaint in message


def test_probabilities_and_kaldi_lattices_from_the_command(cli, tmp_path):
    (tmp_path / "tokens").write_text("\n".join(LETTERS))
    np.savez(tmp_path / "x.npz", u=np.exp(said("the zeppelin")), v=np.exp(said("the airship")))
    options = "--tokens", tmp_path / "tokens", "--lm", HOME_LM, "--lattices", tmp_path
    assert cli("decode", tmp_path / "x.npz", "--probabilities", *options)[:2] == (
        0,
        "u the zeppelin\nv the airship\n",
    )
    numbers = dict(map(str.split, (tmp_path / "words.txt").read_text().splitlines()))
    assert f" {numbers['airship']} " in (tmp_path / "v.lat").read_text()
    assert numbers["airship"] != numbers["zeppelin"]


def test_an_lm_helps_wav2vec2(shared):
    folder = shared / "data/libri-dev"
    model = wfstasr.ctc_model(folder / "wav2vec2-tokens.txt")

    def errors(lm):
        asr = wfstasr.Recognizer(model=model, lm=lm, confidence=False)
        results = asr.decode_all(folder / "wav2vec2-logprobs.npz", scores=True)
        return wfstasr.score(folder, results).errors

    assert errors(shared / "lm/en-us-small.arpa.gz") < errors(None) == 146
