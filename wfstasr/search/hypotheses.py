"""The beam over hypotheses, for scores that depend on what was said so far.

The hypotheses that are furthest behind take their next step together, in one call of the network.
Costs are in the units of the beam: G's cost, plus the acoustic cost divided by the LM weight.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.prediction import Prediction, Predictor
from wfstasr.search.breaks import Break, letter_counts
from wfstasr.search.text import Text, TextReader

TOKEN = np.dtype([("token", "i4"), ("start", "f8"), ("end", "f8"), ("cost", "f8")])
_MOST_AT_A_POSITION = 10  # tokens, after which a transducer is made to move on
_TRIED_FOR_EACH_KEPT = 2
# After one unlikely blank a model may pass over the rest of a sentence at no cost, which saves all
# that an LM would charge for it. So such a blank, this far below the best token, is a last resort.
_UNLIKELY_BLANK = 3.0
_MOST_WITHOUT_LETTERS = 3  # tokens in a row; a model may write dots for ever to evade a grammar
# A command ends where the model's own text has a break, to within so many positions at this cost.
_MOST_SHIFT, _SHIFT_COST = 4, 1.0
# A transducer that has lost the thread writes blanks at no cost, so that any speech would fit a
# short command. In a grammar, a blank pays this for each letter of the model's own that it passes.
_PASSING_COST = 0.6
_CUTTING_COST = 6.0  # of ending it where the grammar could go on with what the model writes next

_Row = tuple[Array, int, int]  # one hypothesis's part of `Moves`


@dataclass(slots=True, eq=False)
class _Node:
    """The network's state after some tokens, which is computed when it is first needed.

    The nodes of the model's own best path remember their moves and their children, so that a
    search with G takes over whatever work the two have in common.
    """

    parent: "_Node | None"
    token: int
    state: Any = None
    rows: dict[int, _Row] = field(default_factory=dict)
    children: "dict[int, _Node]" = field(default_factory=dict)


class _Written(NamedTuple):
    """A link in the chain of a hypothesis's tokens. `cost` includes the blanks before it."""

    before: "_Written | None"
    token: int
    position: int
    steps: int
    cost: float


class Said(NamedTuple):
    """A hypothesis between two windows, or after the last.

    Attributes:
        tokens: TOKEN records, with times in seconds from the start of the utterance.
        acoustic_cost: Minus the log probability of its steps, and of those of equal texts.
        begins, ends: The breaks in the model's own text that part it from other voices, if any.
            Its tokens include those before the first, and its cost includes all on both sides.
    """

    tokens: Array
    acoustic_cost: float
    text: Text
    begins: Break | None = None
    ends: Break | None = None


class _OwnStep(NamedTuple):
    """How the model's own best path stood when it wrote a token.

    Attributes:
        position: Where it wrote the token.
        cost_before, cost_after: Its acoustic cost in the window, without and with that step.
        unwritten_cost: The part of `cost_before` that is for the blanks since its last token.
    """

    node: _Node
    written: _Written | None
    token: int
    position: int
    cost_before: float
    cost_after: float
    unwritten_cost: float


class _Exit(NamedTuple):
    """A way to end a command by going on as the model's own text does, which costs `rest`."""

    at: Break
    token: int
    position: int
    rest: float


class _Prefix(NamedTuple):
    cost: float
    acoustic_cost: float
    text: Text
    node: _Node
    scored: _Node  # the last node that had its moves computed
    written: _Written | None
    token_count: int  # those of earlier windows included
    unwritten_cost: float  # of the blanks since its last token
    repeats: int  # tokens at its position
    earlier: Array
    letterless: int = 0  # tokens since the last that had letters
    begins: Break | None = None
    ends: Break | None = None

    @property
    def is_stalled(self) -> bool:
        """Whether G has yet to read its last token, which is punctuation or may be a numeral."""
        return self.letterless > 0 or not self.text.readings


class Window:
    """Searches one encoded window, as often as is wanted.

    Args:
        seconds: The time of its start within the utterance.
    """

    def __init__(self, predictor: Predictor, prediction: Prediction, seconds: float) -> None:
        self.prediction = prediction
        self._predictor = predictor
        self._seconds = seconds
        self._root = _Node(None, predictor.blank, prediction.start)
        self._own: tuple[Array, float, float] | None = None
        self._own_steps: list[_OwnStep] = []

    def in_each_language(self) -> Iterator[tuple["Window", float]]:
        """Itself, and then its audio in other languages, with how much less likely each is."""
        yield self, 0.0
        for prediction, doubt in self.prediction.in_other_languages():
            yield Window(self._predictor, prediction, self._seconds), doubt

    def _rows(self, nodes: list[_Node], position: int) -> list[_Row]:
        distinct = list(dict.fromkeys(node for node in nodes if position not in node.rows))
        if new := [node for node in distinct if node.state is None]:
            parents = [node.parent.state for node in new if node.parent]
            states = self.prediction.extend(parents, [node.token for node in new])
            for node, state in zip(new, states, strict=True):
                node.state, node.parent = state, None
        found: dict[_Node, _Row] = {}
        if distinct:
            moves = self.prediction.moves([node.state for node in distinct], position)
            steps = moves.token_steps.tolist(), moves.blank_steps.tolist()
            found = dict(zip(distinct, zip(moves.log_probabilities, *steps)))
        return [found.get(node) or node.rows[position] for node in nodes]

    def _tokens(self, written: _Written | None, scored: _Node) -> Array:
        links = []
        while written:
            links.append(written[1:])
            written = written.before
        tokens = np.zeros(len(links), TOKEN)
        if links:
            token, positions, steps, tokens["cost"] = map(np.array, zip(*reversed(links)))
            times = self._seconds + self.prediction.times(scored.state, token, positions, steps)
            tokens["token"], (tokens["start"], tokens["end"]) = token, times.T
        return tokens

    def own_best(self, remembers: bool) -> tuple[Array, float, float]:
        """The model's greedy TOKEN records, their acoustic cost, and its mean for each step."""
        if self._own:
            return self._own
        node = scored = self._root
        written, position, repeats, count, total, unwritten = None, 0, 0, 0, 0.0, 0.0
        while position < self.prediction.length:
            (row,), scored = self._rows([node], position), node
            if remembers:
                node.rows[position] = row
            token, count = int(row[0].argmax()), count + 1
            cost = -float(row[0][token])
            if remembers and token != self._predictor.blank:
                step = _OwnStep(node, written, token, position, total, total + cost, unwritten)
                self._own_steps.append(step)
            total, unwritten = total + cost, unwritten + cost
            steps = _steps(row, token == self._predictor.blank, repeats)
            if token != self._predictor.blank:
                written, unwritten = _Written(written, token, position, steps, unwritten), 0.0
                node = _Node(scored, token)
                if remembers:
                    scored.children[token] = node
            position, repeats = position + steps, 0 if steps else repeats + 1
        self._own = self._tokens(written, scored), total, total / max(count, 1)
        return self._own

    def is_noise(self, remembers: bool) -> bool:
        """Whether the model itself doubts that anybody speaks."""
        prediction = self.prediction
        return prediction.may_be_noise and not prediction.holds_speech(-self.own_best(remembers)[2])

    def _passing_costs(self) -> list[float]:
        """What it costs to pass over the model's own text before each position."""
        counts = letter_counts(self.own_best(remembers=True)[0], self._predictor.pieces)
        positions = np.array([step.position for step in self._own_steps], np.int64)
        letters = np.bincount(positions + 1, counts, self.prediction.length + 1)
        return list((_PASSING_COST * letters.cumsum()).tolist())

    def _at_breaks(
        self, own_before: Said, breaks: Sequence[Break], text: Text, lm_weight: float
    ) -> tuple[list[tuple[int, _Prefix]], list[_Exit]]:
        """The hypotheses that begin at the window's breaks, by position, and the exits there."""
        entries, exits, earlier = [], [], own_before.tokens
        for at in (at for at in breaks if at.token >= len(earlier)):
            step = self._own_steps[at.token - len(earlier)]
            acoustic = own_before.acoustic_cost + step.cost_before + at.cost_before
            prefix = _Prefix(
                text.cost + acoustic / lm_weight, acoustic, text, step.node, step.node,
                step.written, at.token, step.unwritten_cost, 0, earlier, begins=at,
            )  # fmt: skip
            entries.append((step.position, prefix))
            rest = self.own_best(remembers=True)[1] - step.cost_after + at.cost_after
            exits.append(_Exit(at, step.token, step.position, rest))
        return entries, exits

    def search(
        self,
        starts: list[Said],
        reader: TextReader,
        options: SearchOptions,
        is_closed: bool,
        must_end: bool,
        wanted: int,
        among: tuple[Said, Sequence[Break]] | None = None,
    ) -> list[Said]:
        """Take hypotheses through the window, and return up to `wanted` of them, the best first.

        Args:
            is_closed: Whether G allows so little that it should propose tokens too.
            must_end: Whether only hypotheses that end a sentence of G are kept.
            among: The model's own text before the window, and its breaks up to the window's end,
                if G is a grammar. Other voices may come before and after its sentence.
        """
        length, root = self.prediction.length, self._root
        entries: list[tuple[int, _Prefix]] = []
        exits: list[_Exit] = []
        passing = [0.0] * (length + 1)
        if among:
            entries, exits = self._at_breaks(*among, reader.start, options.lm_weight)
            passing = self._passing_costs()
        beam = _Beam(self._predictor, reader, options, passing, is_closed, must_end)
        for tokens, acoustic, text, begins, ends in starts:
            if ends:  # its sentence is over, so the whole window is other voices
                acoustic += self.own_best(remembers=True)[1]
            cost = text.cost + acoustic / options.lm_weight
            prefix = _Prefix(cost, acoustic, text, root, root, None, len(tokens), 0, 0, tokens)
            beam.add(length if ends else 0, prefix._replace(begins=begins, ends=ends))
        while (position := beam.first_position()) < length or entries:
            # An entry waits for its turn, since it would take a place from those behind it.
            if entries and entries[0][0] <= position:
                beam.add(*entries.pop(0))
            elif prefixes := beam.take(position):
                rows = self._rows([prefix.node for prefix in prefixes], position)
                beam.expand(position, prefixes, rows)
                beam.leave(position, prefixes, rows, exits)
        return [
            Said(
                np.append(prefix.earlier, self._tokens(prefix.written, prefix.scored)),
                prefix.acoustic_cost,
                prefix.text,
                prefix.begins,
                prefix.ends,
            )
            for prefix in beam.take(self.prediction.length, wanted)
        ]


def _steps(row: _Row, is_blank: bool, repeats: int) -> int:
    _, token_steps, blank_steps = row
    if is_blank:
        return blank_steps
    return token_steps or int(repeats + 1 >= _MOST_AT_A_POSITION)


def _best_of(log_probabilities: Array, tokens: Array, count: int) -> list[int]:
    if len(tokens) > count:
        tokens = tokens[np.argpartition(log_probabilities[tokens], -count)[-count:]]
    return list(tokens.tolist())


class _Beam:
    """The open hypotheses by position. At each, there is one for each text.

    Args:
        passing_costs: What blanks pay besides to get to each position, and last to the end.
    """

    def __init__(
        self,
        predictor: Predictor,
        reader: TextReader,
        options: SearchOptions,
        passing_costs: list[float],
        is_closed: bool,
        must_end: bool,
    ) -> None:
        self._predictor = predictor
        self._reader = reader
        self._options = options
        self._passing_costs = passing_costs
        self._length = len(passing_costs) - 1
        self._is_closed = is_closed
        self._must_end = must_end
        self._waiting: dict[int, dict[tuple[int, bytes, bool, bool], _Prefix]] = {}

    def first_position(self) -> int:
        return min(self._waiting, default=self._length)

    def _finished(self, prefix: _Prefix) -> _Prefix:
        text = self._reader.closed(prefix.text, prefix.token_count - 1)
        text = self._reader.ended(text) if self._must_end or prefix.ends else text
        return prefix._replace(cost=prefix.cost + text.cost - prefix.text.cost, text=text)

    def add(self, position: int, prefix: _Prefix) -> float:
        """Returns its cost, which is infinite if it cannot go on."""
        if position >= self._length:
            position, prefix = self._length, self._finished(prefix)
        if not prefix.cost < math.inf:
            return math.inf
        here = self._waiting.setdefault(position, {})
        is_over = prefix.ends is not None and not self._must_end
        key = prefix.text.key, prefix.text.undecoded, not prefix.text.chunk, is_over
        if rival := here.get(key):
            # The likelier way to write the text goes on, with the probability of both.
            acoustic = -float(np.logaddexp(-rival.acoustic_cost, -prefix.acoustic_cost))
            best = rival if rival.cost <= prefix.cost else prefix
            cost = best.text.cost + acoustic / self._options.lm_weight
            prefix = best._replace(cost=cost, acoustic_cost=acoustic)
        here[key] = prefix
        return prefix.cost

    def _uncrowded(self, here: list[_Prefix]) -> list[_Prefix]:
        """Stalled hypotheses are cheap but often lead nowhere, so they yield half the places."""
        places = self._options.max_active
        near = [prefix for prefix in here if prefix.cost <= here[0].cost + self._options.beam]
        stalled = [prefix for prefix in near if prefix.is_stalled]
        yielded = min(places // 2, len(near) - len(stalled))
        crowded = set(map(id, stalled[places - yielded :]))
        return [prefix for prefix in near if id(prefix) not in crowded]

    def take(self, position: int, count: int | None = None) -> list[_Prefix]:
        """Remove the hypotheses at the first position, and return those that survive pruning.

        They compete with those that are further on, whose costs can only have grown.
        """
        here = sorted(self._waiting.pop(position, {}).values(), key=lambda prefix: prefix.cost)
        if self._is_closed and position < self._length:
            here = self._uncrowded(here)
        ahead = [prefix.cost for there in self._waiting.values() for prefix in there.values()]
        costs = sorted(ahead + [prefix.cost for prefix in here])
        count = count or self._options.max_active
        cutoff = min(costs[0] + self._options.beam, costs[:count][-1]) if costs else 0
        return [prefix for prefix in here[:count] if prefix.cost <= cutoff]

    def _candidates(self, prefix: _Prefix, log_probabilities: Array) -> list[int]:
        """The tokens that are worth trying, with the blank."""
        options, walker = self._options, self._reader.walker
        count = _TRIED_FOR_EACH_KEPT * options.max_active
        least = log_probabilities.max() - options.beam * options.lm_weight
        tokens = _best_of(log_probabilities, np.flatnonzero(log_probabilities > least), count)
        if walker and self._is_closed:
            text = prefix.text
            for reading in (
                text.readings or self._reader.closed(text, prefix.token_count - 1).readings
            ):
                proposed = walker.proposals(reading.walk, *self._predictor.spellings)
                tokens += _best_of(log_probabilities, proposed, count)
        return list({self._predictor.blank, *tokens})

    def expand(self, position: int, prefixes: list[_Prefix], rows: list[_Row]) -> None:
        """Try each hypothesis's likely steps, the likeliest first, until they leave the beam."""
        weight, blank, pieces = (
            self._options.lm_weight,
            self._predictor.blank,
            self._predictor.pieces,
        )
        steps, passing = [], self._passing_costs
        for number, (prefix, row) in enumerate(zip(prefixes, rows)):
            tokens = self._candidates(prefix, row[0])
            for token, score in zip(tokens, row[0][tokens].tolist()):
                if token == blank and position + row[2] < self._length:
                    score -= passing[position + row[2]] - passing[position]
                steps.append((prefix.cost - score / weight, number, token, -score))
        best, room = math.inf, _TRIED_FOR_EACH_KEPT * self._options.max_active
        for estimate, number, token, cost in sorted(steps):
            if not estimate < best + self._options.beam or not room:
                break
            prefix, row = prefixes[number], rows[number]
            is_optional = best < math.inf and not self._is_closed
            if token == blank and is_optional and cost + row[0].max() > _UNLIKELY_BLANK:
                continue
            moved = _steps(row, token == blank, prefix.repeats)
            acoustic, unwritten = prefix.acoustic_cost + cost, prefix.unwritten_cost + cost
            after = prefix._replace(
                cost=estimate, acoustic_cost=acoustic, scored=prefix.node, unwritten_cost=unwritten,
                repeats=0 if moved else prefix.repeats + 1,
            )  # fmt: skip
            if token != blank:
                text = self._reader.after(prefix.text, pieces[token], prefix.token_count)
                has_letters = text.key != prefix.text.key or text.undecoded
                letterless = 0 if has_letters else prefix.letterless + 1
                is_evading = self._is_closed and letterless > _MOST_WITHOUT_LETTERS
                if text.cost == math.inf or is_evading:
                    continue
                after = after._replace(
                    cost=text.cost + acoustic / weight,
                    text=text,
                    node=prefix.node.children.get(token) or _Node(prefix.node, token),
                    written=_Written(prefix.written, token, position, moved, unwritten),
                    token_count=prefix.token_count + 1,
                    unwritten_cost=0.0,
                    letterless=letterless,
                )
            if (reached := self.add(position + moved, after)) < math.inf:
                best = min(best, reached)
                if token == blank or not (self._is_closed and after.is_stalled):
                    room -= 1

    def leave(
        self, position: int, prefixes: list[_Prefix], rows: list[_Row], exits: list[_Exit]
    ) -> None:
        """End each hypothesis that can end here, with what follows as other voices."""
        for way in (way for way in exits if abs(way.position - position) <= _MOST_SHIFT):
            for prefix, row in zip(prefixes, rows):
                if prefix.begins and prefix.begins.token >= way.at.token:
                    continue
                more = way.rest - float(row[0][way.token])
                more += _SHIFT_COST * abs(way.position - position)
                piece = self._predictor.pieces[way.token]
                if self._reader.after(prefix.text, piece, prefix.token_count).readings:
                    more += _CUTTING_COST
                ended = prefix._replace(
                    cost=prefix.cost + more / self._options.lm_weight,
                    acoustic_cost=prefix.acoustic_cost + more,
                    scored=prefix.node,
                    ends=way.at,
                )
                self.add(self._length, ended)
