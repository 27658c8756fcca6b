"""Running the search over an utterance, a block of scores at a time, and reading its best path."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, distinct, find, grown, pages, require
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.units import Units
from wfstasr.errors import InputError, LimitError
from wfstasr.graph.compose import Composition, GraphArrays
from wfstasr.search import history, viterbi
from wfstasr.search.path import Path, read_back

_FIRST_TOKENS, _FIRST_STEPS = 1 << 15, 1 << 18
MAX_TOKENS = 1 << 26
_WIDENING = 0.1  # ranks lie further apart than costs; this keeps a beam about as safe as without


class Decoder:
    """A search's memory, reused between utterances. One thread may use it at a time."""

    def __init__(self, network: FlatFst | Composition, pdf_count: int, units: Units) -> None:
        self._network = network
        self._units = units
        self._options = SearchOptions()
        self._space = (
            GraphArrays(network.states, network.arcs)
            if isinstance(network, FlatFst)
            else network.space
        )
        self._graph_bytes, self._restarted_at = 0.0, -1
        self._work = viterbi.Work(
            control=np.zeros(1, viterbi.CONTROL),
            live=pages(_FIRST_TOKENS, viterbi.TOKEN),
            tokens=pages(_FIRST_TOKENS, viterbi.TOKEN),
            candidates=pages(_FIRST_TOKENS, viterbi.CANDIDATE),
            queue=pages(_FIRST_TOKENS, np.uint32),
            owners=pages(_FIRST_TOKENS, np.uint32),
            shifts=pages(_FIRST_TOKENS, np.uint32),
            steps=pages(_FIRST_STEPS, viterbi.STEP),
            merges=pages(_FIRST_STEPS, viterbi.MERGE),
            slots=pages(len(self._space.states), np.uint32),
            acoustic=np.zeros((2, pdf_count), np.float32),
            histogram=np.zeros(viterbi.HISTOGRAM_BINS + 1, np.int32),
        )
        self._control = self._work.control[0]
        self._bests: list[Array] = []
        self._is_stuck = False

    def start(self, options: SearchOptions, lattice_beam: float = 0) -> None:
        control = self._control
        control["lattice_beam"], control["merges"] = lattice_beam, 0
        control["beam"] = options.beam * (1 + _WIDENING * options.look_ahead)
        control["frame_beam"] = np.inf
        control["word_penalty"], control["look_ahead"] = options.word_penalty, options.look_ahead
        control["acoustic_scale"] = -1 / options.lm_weight
        control["max_active"] = min(options.max_active, MAX_TOKENS)
        control["min_active"] = min(options.min_active, MAX_TOKENS)
        control["frame"] = control["live"] = control["steps"] = 0
        self._bests, self._is_stuck = [np.zeros(1)], False
        self._graph_bytes, self._restarted_at = options.graph_memory * 1e6, -1
        self._options = options
        self._search(self._work.acoustic[1:], np.zeros(1, bool))

    def advance(self, scores: Array) -> None:
        """Search more frames, given as log-likelihoods [frame, pdf]. -inf rules a pdf out."""
        require(
            scores.shape[1:] == self._work.acoustic.shape[1:], "the scores have the wrong width"
        )
        self._search(*self._units.prepared(scores, self._options))

    @property
    def size(self) -> int:
        """The bytes that it has claimed, of which it may have touched only some."""
        composed = self._network.size if isinstance(self._network, Composition) else 0
        return composed + sum(array.nbytes for array in self._work)

    def _search(self, scores: Array, skipped: Array) -> None:
        while len(scores) and not self._is_stuck:
            work, control = self._work, self._control
            if not control["live"]:
                work.candidates[0] = 0, 0, 0, 0, self._network.start
            rows = min(len(scores), (1 << 31) // len(work.tokens))
            if control["stamp"] + rows * len(work.tokens) >= (1 << 32) - len(work.tokens):
                work.slots[:] = control["stamp"] = 0
            bests = np.zeros(rows)
            done, status = viterbi.advance(self._space, work, scores, skipped, bests)
            self._bests.append(bests[:done])
            scores, skipped = scores[done:], skipped[done:]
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
        """Forget the steps that no path within the lattice beam of a live token takes."""
        work, control = self._work, self._control
        steps, merges = work.steps[: max(control["steps"], 1)], work.merges[: control["merges"]]
        count, control["merges"] = history.compact(
            steps, merges, live, np.zeros(len(live)), control["lattice_beam"]
        )
        control["steps"] = count if len(live) else 0
        return steps[:count]

    def _make_room(self) -> None:
        work, control = self._work, self._control
        before = int(max(control["steps"], control["merges"]))
        if before + 4 * len(work.tokens) > len(work.steps):
            after = max(len(self._compact(self._live)), int(control["merges"]))
            if 4 * after > len(work.steps) or 2 * after > before:
                if len(work.steps) >= MAX_TOKENS:
                    raise LimitError("too many paths are being kept; lower the beams")
                steps, merges = (
                    grown(log[:after], 2 * len(log)) for log in (work.steps, work.merges)
                )
                self._work = work._replace(steps=steps, merges=merges)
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
        if not composition.grow(np.inf if frame == self._restarted_at else self._graph_bytes):
            steps = self._compact(live)[1:]
            live["state"] = composition.restart(live["state"], steps["arc"])
            steps["arc"] = np.arange(len(steps))
            self._restarted_at = frame
        self._space = composition.space
        if len(self._work.slots) < len(self._space.states):
            self._work = self._work._replace(slots=pages(len(self._space.states), np.uint32))

    def _final_costs(self, must_end: bool) -> tuple[Array, bool]:
        """What ending costs each live token. If none can end, they all may, for nothing."""
        costs = self._network.ending_costs(self._live["state"])
        can_end = bool(costs.min() < np.inf) and not self._is_stuck
        return (costs if can_end and must_end else np.zeros(len(costs))), can_end

    def _steps_back(self, token: int) -> Iterator[int]:
        step, previous = self._live["step"][token], self._work.steps["previous"]
        while step:
            yield step
            step = previous[step]

    def _offsets(self) -> Array:
        """0, then the best path's cost before each frame. The costs of steps are relative to it."""
        self._bests = [np.concatenate(self._bests)]
        return self._bests[0].cumsum()

    def best_path(self, must_end: bool = True) -> Path:
        """The best path that ends in a final state or, if none does or must, the best of all."""
        (final_costs, can_end), live = self._final_costs(must_end), self._live
        best, offsets = (live["cost"] + final_costs).argmin(), self._offsets()
        (_, cost, _, step), penalty = live[best].item(), float(self._control["word_penalty"])
        return Path(
            *read_back(*self._space[:2], self._work.steps, offsets, step, penalty),
            frame_count=len(offsets) - 2,
            cost=float(offsets[-1] + cost + final_costs[best]),
            final_cost=float(final_costs[best]),
            is_final=can_end and must_end,
        )

    def can_end(self, within: float = np.inf) -> bool:
        """Whether a path ends here, at a cost this close to the best's."""
        (final_costs, can_end), costs = self._final_costs(True), self._live["cost"]
        return can_end and bool((costs + final_costs).min() <= costs.min() + within)

    def trailing_pause(self) -> tuple[int, bool]:
        """How many last frames of the best path are a pause, and whether speech came before."""
        is_pause = self._units.is_pause
        steps, phone_states, start = (
            self._work.steps,
            self._space.arcs["phone_state"],
            self._control["frame"],
        )
        for step in self._steps_back(self._control["best_live"]):
            _, arc, frame, _ = steps[step].item()
            if phone_states[arc] and not is_pause[phone_states[arc]]:
                return int(self._control["frame"] - start), True
            start = frame if phone_states[arc] else start
        return int(self._control["frame"]), False

    def settled_arcs(self) -> int:
        """How many first arcs of the best path all live paths share."""
        best = np.array([0, *list(self._steps_back(int(np.argmin(self._live["cost"]))))[::-1]])
        steps, previous = distinct(self._live["step"]), self._work.steps["previous"]
        shared = len(best) - 1
        while len(steps):
            index = find(best, steps.astype(np.int64))
            shared = index[index >= 0].min(initial=shared)
            steps = distinct(previous[steps[index < 0]])
        return int(shared)

    def trellis(self) -> history.Trellis:
        """All paths within the lattice beam of the best."""
        live, control, offsets = self._live.copy(), self._control, self._offsets()
        final_costs, _ = self._final_costs(True)
        totals = offsets[-1] + live["cost"] + final_costs
        is_kept = totals - totals.min() <= min(control["lattice_beam"], 1e30)
        live, totals = live[is_kept], totals[is_kept]
        steps, merges = (
            self._work.steps[: control["steps"]].copy(),
            self._work.merges[: control["merges"]].copy(),
        )
        count, merge_count = history.compact(
            steps, merges, live, totals - totals.min(), control["lattice_beam"]
        )
        steps, arcs = steps[:count], self._space.arcs[steps["arc"][:count]]
        arcs[0] = 0, 0, 0, 0, 0
        arcs["next"][0] = self._network.start
        arcs["cost"] += control["word_penalty"] * (arcs["label"] > 0)
        return history.Trellis(
            steps=steps,
            arcs=arcs,
            costs_before=offsets[steps["frame"] + (arcs["phone_state"] > 0)] + steps["cost"],
            loop_costs=self._space.states["loop_cost"][arcs["next"]],
            merges=merges[:merge_count],
            last_steps=live["step"].astype(np.int64),
            totals=totals,
            final_costs=final_costs[is_kept],
            frame_count=int(control["frame"]),
        )
