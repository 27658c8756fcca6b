"""Other voices before and after a command, for models that write text."""

import pytest
from scripted import RATE, Scripted, heard, scripted_model, sound

import wfstasr

MENU = (
    "#JSGF V1.0; grammar g; public <order> = a large (latte | mocha) {drink} [with cream {milk}];"
)
ORDER = [" A", " large", " latte"]
CHATTER = [" So", " then", " we", " went", " to", " the", " market"]
PAUSE = ["", ""]


@pytest.mark.parametrize(
    "slots",
    [
        [*CHATTER, *PAUSE, *ORDER],
        [*CHATTER, ".", *ORDER],
        [*ORDER, *PAUSE, *CHATTER],
        [*CHATTER, "?", *PAUSE, *ORDER, ".", *PAUSE, *CHATTER, ".", *CHATTER],
    ],
)
def test_a_command_is_heard_among_other_voices(slots):
    result = heard(slots, grammar=MENU)
    assert (result.text, result.slots) == ("a large latte", {"drink": "latte"})
    first = slots.index(" A")
    assert (result.words[0].start, result.words[-1].end) == pytest.approx(
        (0.2 * first, 0.2 * (first + 3))
    )


def test_other_voices_can_be_ruled_out():
    slots = [*CHATTER, *PAUSE, *ORDER]
    assert not heard(slots, grammar=MENU, garbage_cost=float("inf")).accepted


def test_a_word_is_not_taken_from_the_middle_of_a_sentence():
    assert not heard([" I", " said", " yes", " to", " him"], grammar=["yes", "no"]).accepted


def test_a_badly_heard_end_is_still_part_of_the_command():
    slots = [*ORDER, *PAUSE, " with", {" dream": 0.9, " cream": 0.01}]
    assert heard(slots, grammar=MENU, threshold=0).guess == "a large latte with cream"


def test_a_pause_does_not_end_a_command_that_goes_on():
    slots = [*ORDER, *PAUSE, " with", {" dream": 0.9, " cream": 1e-4}]
    assert heard(slots, grammar=MENU, threshold=0).guess == "a large latte with cream"


def test_speech_cannot_be_passed_over_for_nothing():
    slots = [{" Yes": 0.4, " Yesterday": 0.6}, *({word: 0.55, "": 0.45} for word in CHATTER), ""]
    assert heard(slots, grammar=["yes", "no"], threshold=0).acoustic_cost > 15


def test_a_near_miss_gives_the_values_that_compete():
    result = heard([" A", " large", {" latte": 0.6, " mocha": 0.3}], grammar=MENU, threshold=0)
    choices = {each.value: each.probability for each in result.choices["drink"]}
    assert choices == pytest.approx({"latte": 2 / 3, "mocha": 1 / 3}, abs=0.01)


def test_other_voices_may_go_on_for_more_windows(monkeypatch):
    scripts = [CHATTER, [*ORDER, *PAUSE, *CHATTER], CHATTER]
    model = scripted_model([slot for script in scripts for slot in script])
    whole, begin = model.scorer.table, Scripted.begin

    def begin_next(self, samples):
        number = min(len(self.windows), 2)
        self.table = whole[sum(map(len, scripts[:number])) :][: len(scripts[number])]
        return begin(self, samples)

    monkeypatch.setattr(Scripted, "begin", begin_next)
    monkeypatch.setattr(Scripted, "window_seconds", 4.0)
    result = wfstasr.Recognizer(model=model, grammar=MENU).decode(sound(10), sample_rate=RATE)
    assert len(model.scorer.windows) >= 3 and result.text == "a large latte"
