"""Running the search over an utterance, a block of scores at a time, and reading its best path."""

from dataclasses import dataclass

import numpy as np

from wfstasr.arrays import Array, find, grown, require
from wfstasr.errors import InputError, LimitError
from wfstasr.graph.compose import Composition, Space
from wfstasr.graph.network import Network
from wfstasr.options import SearchOptions
from wfstasr.search import viterbi

_FIRST_TOKENS, _FIRST_STEPS = 1 << 15, 1 << 18
MAX_TOKENS = 1 << 26


@dataclass(frozen=True, eq=False)
class Path:
    """The arcs of a path, without self-loops. Costs are in the units of the beam."""

    arcs: Array
    frames: Array  # the first frame that each arc can emit
    costs_before: Array  # the path's cost before each arc
    graph_costs: Array  # of each arc, with the self-loops after it and the word penalty
    frame_count: int
    cost: float
    final_cost: float
    is_final: bool


class Decoder:
    """A search's memory, reused between utterances. One thread may use it at a time."""

    def __init__(self, network: Network | Composition, pdf_count: int) -> None:
        self._network = network
        self._space = (
            Space(network.states, network.arcs) if isinstance(network, Network) else network.space
        )
        self._graph_bytes, self._restarted_at = 0.0, -1
        self._work = viterbi.Work(
            control=np.zeros(1, viterbi.CONTROL),
            live=np.zeros(_FIRST_TOKENS, viterbi.TOKEN),
            tokens=np.zeros(_FIRST_TOKENS, viterbi.TOKEN),
            candidates=np.zeros(_FIRST_TOKENS, viterbi.CANDIDATE),
            queue=np.zeros(_FIRST_TOKENS, np.uint32),
            owners=np.zeros(_FIRST_TOKENS, np.uint32),
            shifts=np.zeros(_FIRST_TOKENS, np.uint32),
            steps=np.zeros(_FIRST_STEPS, viterbi.STEP),
            slots=np.zeros(len(self._space.states), np.uint32),
            acoustic=np.zeros((2, pdf_count), np.float32),
            histogram=np.zeros(viterbi.HISTOGRAM_BINS + 1, np.int32),
        )
        self._control = self._work.control[0]
        self._bests: list[Array] = []
        self._is_stuck = False

    def start(self, options: SearchOptions) -> None:
        control = self._control
        control["beam"], control["frame_beam"] = options.beam, np.inf
        control["word_penalty"] = options.word_penalty
        control["acoustic_scale"] = -1 / options.lm_weight
        control["max_active"] = min(options.max_active, MAX_TOKENS)
        control["min_active"] = min(options.min_active, MAX_TOKENS)
        control["frame"] = control["live"] = control["steps"] = 0
        self._bests, self._is_stuck = [], False
        self._graph_bytes, self._restarted_at = options.graph_memory * 1e6, -1
        self._search(self._work.acoustic[1:])

    def advance(self, scores: Array) -> None:
        """Search more frames, given as log-likelihoods [frame, pdf]. -inf rules a pdf out."""
        require(
            scores.shape[1:] == self._work.acoustic.shape[1:], "the scores have the wrong width"
        )
        self._search(np.require(scores, np.float32, ["C", "W", "A"]))

    def _search(self, scores: Array) -> None:
        while len(scores) and not self._is_stuck:
            work, control = self._work, self._control
            if not control["live"]:
                work.candidates[0] = 0, 0, 0, self._network.start
            rows = min(len(scores), (1 << 31) // len(work.tokens))
            if control["stamp"] + rows * len(work.tokens) >= (1 << 32) - len(work.tokens):
                work.slots[:] = control["stamp"] = 0
            bests = np.zeros(rows)
            done, status = viterbi.advance(self._space, work, scores, bests)
            self._bests.append(bests[:done])
            scores = scores[done:]
            self._is_stuck = status == viterbi.NO_PATH
            if status == viterbi.NEEDS_ROOM:
                self._make_room()
            elif status == viterbi.NEEDS_GRAPH_ROOM:
                self._make_graph_room()
            elif status == viterbi.NEGATIVE_CYCLE:
                raise InputError("the graph has a cycle of ε arcs with a negative cost")

    @property
    def _live(self) -> Array:
        return self._work.live[: self._control["live"]]

    def _compact(self, live: Array) -> Array:
        steps = self._work.steps[: max(self._control["steps"], 1)]
        count = viterbi.compact_steps(steps, live, np.zeros(len(steps), np.uint32))
        self._control["steps"] = count if len(live) else 0
        return steps[:count]

    def _make_room(self) -> None:
        work, control = self._work, self._control
        if control["steps"] + 4 * len(work.tokens) > len(work.steps):
            before = int(control["steps"])
            after = len(self._compact(self._live))
            if 4 * after > len(work.steps) or 2 * after > before:
                self._work = work._replace(steps=grown(work.steps[:after], 2 * len(work.steps)))
            return
        if len(work.tokens) >= MAX_TOKENS:
            raise LimitError("too many paths are active; lower the beam or max-active")
        names = ("live", "tokens", "candidates", "queue", "owners", "shifts")
        self._work = work._replace(
            **{n: grown(getattr(work, n), 2 * len(work.tokens)) for n in names}
        )
        work.slots[:] = control["stamp"] = 0

    def _make_graph_room(self) -> None:
        """Let the composition grow or, at its bound, forget all that the live paths do not need."""
        composition, live = self._network, self._live
        assert isinstance(composition, Composition)
        frame = int(self._control["frame"])
        # Running out twice in one frame means that the bound is too small to go on with.
        if 2 * composition.size <= self._graph_bytes or frame == self._restarted_at:
            composition.grow()
        else:
            steps = self._compact(live)[1:]
            live["state"] = composition.restart(live["state"], steps["arc"])
            steps["arc"] = np.arange(len(steps))
            self._restarted_at = frame
        self._space = composition.space
        if len(self._work.slots) < len(self._space.states):
            self._work = self._work._replace(slots=np.zeros(len(self._space.states), np.uint32))

    def best_path(self) -> Path:
        """The best path that ends in a final state or, if none does, the best of all."""
        live, steps, network = self._live, self._work.steps, self._network
        final_index = find(network.final_states, live["state"].astype(np.int64))
        final_costs = np.append(network.final_costs, np.inf)[final_index]
        is_final = bool(final_costs.min() < np.inf) and not self._is_stuck
        best = int(np.argmin(live["cost"] + final_costs if is_final else live["cost"]))
        numbers, previous = [], steps["previous"]
        step = live["step"][best]
        while step:
            numbers.append(step)
            step = previous[step]
        taken = steps[numbers[::-1]]
        arcs, frames = self._space.arcs[taken["arc"]], taken["frame"].astype(np.int64)
        frame_count = int(self._control["frame"])
        # An ε arc's cost is relative to the same frame as the arc that emitted before it.
        offsets = np.append(0, np.cumsum(np.concatenate(self._bests)))
        emits = arcs["tag"] > 0
        loops = np.diff(frames, append=frame_count) - emits
        loop_costs = np.where(loops > 0, self._space.states["loop_cost"][arcs["next"]], 0)
        penalties = self._control["word_penalty"] * (arcs["label"] > 0)
        final_cost = float(final_costs[best]) if is_final else 0.0
        return Path(
            arcs=arcs,
            frames=frames,
            costs_before=offsets[frames + emits] + taken["cost"],
            graph_costs=arcs["cost"] + penalties + loops * loop_costs,
            frame_count=frame_count,
            cost=float(offsets[-1] + live["cost"][best]) + final_cost,
            final_cost=final_cost,
            is_final=is_final,
        )
