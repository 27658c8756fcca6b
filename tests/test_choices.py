"""A command's confidence as that of its meaning, and the competing values of its slots."""

import json
import math

import pytest
from conftest import KITCHEN

import wfstasr
from wfstasr.acoustic.calibration import Network
from wfstasr.results.choices import Senses

ORDERS = wfstasr.Grammar.from_text(
    """#JSGF V1.0; grammar g;
    public <order> = (get | bring) (tea | coffee) {drink} [with (milk | soy) {milk}];"""
)


def rivals(grammar, chances):
    senses = Senses(grammar)
    sentences = [(text, 7 - math.log(chance)) for text, chance in chances.items()]
    said = sentences[0][0]
    return senses.rivals(said, senses.of_text(said), sentences)


def test_sentences_that_mean_the_same_are_one_rival():
    chances = {"get tea with soy": 0.4, "bring tea with soy": 0.3, "get tea with milk": 0.2}
    found = rivals(ORDERS, chances | {"get coffee": 0.1})
    assert found.posteriors() == pytest.approx([0.7, 0.2, 0.1])
    assert {name: dict(each) for name, each in found.choices().items()} == {
        "drink": pytest.approx({"tea": 0.9, "coffee": 0.1}),
        "milk": pytest.approx({"soy": 0.7, "milk": 0.2, None: 0.1}),
    }


def test_a_plain_list_means_its_words():
    found = rivals(wfstasr.Grammar.of(["go", "no"]), {"go": 0.6, "no": 0.4})
    assert (found.posteriors(), found.choices()) == (pytest.approx([0.6, 0.4]), {})


def heard(english, body, **options):
    """These words sound the same, so that only the grammar can choose between them."""
    asr = wfstasr.Recognizer(model=english, grammar="yesno", **options)
    asr.add_words({"kitchin": "K IH CH AH N", "kitchun": "K IH CH AH N"})
    text = f"#JSGF V1.0; grammar g; public <a> = turn on the light {{device}} in the {body};"
    return asr.decode(KITCHEN, grammar=text)


def test_a_doubtful_slot_lowers_confidence_and_a_doubtful_carrier_does_not(english):
    sure = heard(english, "(kitchen | hall | garden) {room}")
    carrier = heard(english, "(kitchen | kitchin | kitchun) {room=kitchen}")
    slot = heard(english, "(kitchen | kitchin | kitchun) {room}")
    assert sure.confidence > 0.9 and carrier.confidence == pytest.approx(sure.confidence, abs=0.03)
    assert slot.confidence < 0.5


def test_a_rejected_result_keeps_its_choices(english):
    result = heard(english, "(/3/ kitchen | /1/ kitchin | /1/ hall) {room}", threshold=1)
    assert not result.accepted and not result.slots
    assert json.loads(result.as_format("json"))["choices"]["room"] == [
        {"value": "kitchen", "probability": pytest.approx(0.75, abs=0.01)},
        {"value": "kitchin", "probability": pytest.approx(0.25, abs=0.01)},
    ]


def test_a_network_takes_a_missing_feature_to_have_its_mean():
    inputs = {"a": [1, 2, 3, 0.5], "b": [5, 1, 1, 1]}
    weights = {"inputs": inputs, "hidden biases": [0.25], "hidden weights": [2], "bias": -1}
    assert Network.of(weights).log_odds({"a": 3}) == pytest.approx(2 + 2 * math.tanh(0.75))
