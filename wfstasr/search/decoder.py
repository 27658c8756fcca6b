"""Running the search over an utterance, a block of scores at a time, and reading its best path."""

from collections.abc import Iterator

import numpy as np

from wfstasr._core.arrays import Array, distinct, find, grown, pages, require
from wfstasr._core.flat_fst import FlatFst
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.units import Units
from wfstasr.errors import InputError, LimitError, option
from wfstasr.graph.compose import Composition, GraphArrays
from wfstasr.search import history, viterbi
from wfstasr.search.path import Path, read_back

# The arrays start with room for this many heads, and double when they are full.
_FIRST_HEADS = 1 << 15
FEW_HEADS = 1 << 10  # for small graphs, of which very many searches may be open at once
_STEPS_A_HEAD = 8
MAX_HEADS = 1 << 26
_WIDENING = 0.1  # ranks lie further apart than costs; this keeps a beam about as safe as without


class Decoder:
    """Runs the Viterbi search over one FST, and keeps its memory from one utterance to the next.

    Only one thread may use it at a time. It starts with `room` for so many heads.
    """

    def __init__(
        self, fst: FlatFst | Composition, pdf_count: int, units: Units, room: int | None = None
    ) -> None:
        room = room or _FIRST_HEADS
        self._fst = fst
        self._units = units
        self._options = SearchOptions()
        self._graph = GraphArrays(fst.states, fst.arcs) if isinstance(fst, FlatFst) else fst.space
        self._graph_bytes = 0.0
        self._restarted_at = -1
        self._work = viterbi.Work(
            control=np.zeros(1, viterbi.CONTROL),
            live=pages(room, viterbi.HEAD),
            heads=pages(room, viterbi.HEAD),
            candidates=pages(room, viterbi.CANDIDATE),
            queue=pages(room, np.uint32),
            owners=pages(room, np.uint32),
            shifts=pages(room, np.uint32),
            steps=pages(_STEPS_A_HEAD * room, viterbi.STEP),
            merges=pages(_STEPS_A_HEAD * room, viterbi.MERGE),
            slots=pages(len(self._graph.states), np.uint32),
            acoustic=np.zeros((2, pdf_count), np.float32),
            histogram=np.zeros(viterbi.HISTOGRAM_BINS + 1, np.int32),
        )
        self._control = self._work.control[0]
        self._bests: list[Array] = []
        self._is_stuck = False

    def start(self, options: SearchOptions, lattice_beam: float = 0) -> None:
        """Begin an utterance. A `lattice_beam` above 0 also keeps what `trellis` needs."""
        control = self._control
        control["lattice_beam"] = lattice_beam
        control["merges"] = 0
        control["beam"] = options.beam * (1 + _WIDENING * options.look_ahead)
        control["frame_beam"] = np.inf
        control["word_penalty"] = options.word_penalty
        control["look_ahead"] = options.look_ahead
        control["acoustic_scale"] = -1 / options.lm_weight
        control["max_active"] = min(options.max_active, MAX_HEADS)
        control["min_active"] = min(options.min_active, MAX_HEADS)
        control["frame"] = control["live"] = control["steps"] = 0
        self._bests = [np.zeros(1)]
        self._is_stuck = False
        self._graph_bytes = options.graph_memory * 1e6
        self._restarted_at = -1
        self._options = options
        # The first row consumes no frame: it only follows the ε arcs from the start state.
        self.search(self._work.acoustic[1:], np.zeros(1, bool))

    def advance(self, scores: Array) -> None:
        """Search more frames, given as log-likelihoods [frame, pdf]. -inf rules a pdf out."""
        self.search(*self.prepared(scores, self._work.acoustic.shape[1]))

    def prepared(self, scores: Array, width: int) -> tuple[Array, Array]:
        """What `search` takes for scores that must have `width` columns."""
        require(scores.shape[1:] == (width,), "the scores have the wrong width")
        return self._units.prepared(scores, self._options)

    @property
    def size(self) -> int:
        """The bytes that it has claimed, of which it may have touched only some."""
        composed = self._fst.size if isinstance(self._fst, Composition) else 0
        return composed + sum(array.nbytes for array in self._work)

    def search(self, scores: Array, skipped: Array) -> None:
        """Run the kernel over the scores, and make room whenever it stops for want of it."""
        while len(scores) and not self._is_stuck:
            work = self._work
            control = self._control
            if not control["live"]:
                work.candidates[0] = 0, 0, 0, 0, self._fst.start
            # The stamp rises with each row, and must not overflow the 32 bits of a slot.
            rows = min(len(scores), (1 << 31) // len(work.heads))
            if control["stamp"] + rows * len(work.heads) >= (1 << 32) - len(work.heads):
                work.slots[:] = control["stamp"] = 0
            bests = np.zeros(rows)
            done, status = viterbi.advance(self._graph, work, scores, skipped, bests)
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
        """Forget the steps that no path within the lattice beam of a live head takes."""
        work = self._work
        control = self._control
        steps, merges = work.steps[: max(control["steps"], 1)], work.merges[: control["merges"]]
        count, control["merges"] = history.compact(
            steps, merges, live, np.zeros(len(live)), control["lattice_beam"]
        )
        control["steps"] = count if len(live) else 0
        return steps[:count]

    def _make_room(self) -> None:
        """Free or enlarge whichever is full: the logs of steps and merges, or the heads."""
        logged = int(max(self._control["steps"], self._control["merges"]))
        if logged + 4 * len(self._work.heads) > len(self._work.steps):
            self._make_room_in_logs(logged)
        else:
            self._make_room_for_heads()

    def _make_room_in_logs(self, before: int) -> None:
        """Compact the logs, and double them if that frees too little."""
        work = self._work
        after = max(len(self._compact(self._live)), int(self._control["merges"]))
        if 4 * after > len(work.steps) or 2 * after > before:
            if len(work.steps) >= MAX_HEADS:
                raise LimitError("too many paths are being kept; lower the beams")
            steps, merges = (grown(log[:after], 2 * len(log)) for log in (work.steps, work.merges))
            self._work = work._replace(steps=steps, merges=merges)

    def _make_room_for_heads(self) -> None:
        work = self._work
        if len(work.heads) >= MAX_HEADS:
            raise LimitError(
                f"too many paths are active; lower the beam or {option('max_active', ...)}"
            )
        names = ("live", "heads", "candidates", "queue", "owners", "shifts")
        larger = {name: grown(getattr(work, name), 2 * len(work.heads)) for name in names}
        self._work = work._replace(**larger)
        work.slots[:] = self._control["stamp"] = 0

    def _make_graph_room(self) -> None:
        """Let the composition grow or, at its bound, forget all that the live paths do not need."""
        composition = self._fst
        live = self._live
        assert isinstance(composition, Composition)
        frame = int(self._control["frame"])
        # Running out twice in one frame means that the bound is too small to go on with.
        if not composition.grow(np.inf if frame == self._restarted_at else self._graph_bytes):
            steps = self._compact(live)[1:]
            live["state"] = composition.restart(live["state"], steps["arc"])
            steps["arc"] = np.arange(len(steps))
            self._restarted_at = frame
        self._graph = composition.space
        if len(self._work.slots) < len(self._graph.states):
            self._work = self._work._replace(slots=pages(len(self._graph.states), np.uint32))

    def _final_costs(self, must_end: bool) -> tuple[Array, bool]:
        """Return what ending costs each live head, and whether any of them can end.

        If none can end, or none has to, they all may end for nothing.
        """
        costs = self._fst.ending_costs(self._live["state"])
        can_end = bool(costs.min() < np.inf) and not self._is_stuck
        return (costs if can_end and must_end else np.zeros(len(costs))), can_end

    def _steps_back(self, head: int) -> Iterator[int]:
        """Yield the steps of a live head's path, from its last to its first."""
        step = self._live["step"][head]
        previous = self._work.steps["previous"]
        while step:
            yield step
            step = previous[step]

    def _offsets(self) -> Array:
        """Return 0 and then the best path's cost before each frame. Steps' costs count from it."""
        self._bests = [np.concatenate(self._bests)]
        return self._bests[0].cumsum()

    def best_path(self, must_end: bool = True) -> Path:
        """The best path that ends in a final state or, if none does or must, the best of all."""
        final_costs, can_end = self._final_costs(must_end)
        live = self._live
        best = (live["cost"] + final_costs).argmin()
        offsets = self._offsets()
        _, cost, _, step = live[best].item()
        penalty = float(self._control["word_penalty"])
        graph = self._graph
        return Path(
            *read_back(graph.states, graph.arcs, self._work.steps, offsets, step, penalty),
            frame_count=len(offsets) - 2,
            cost=float(offsets[-1] + cost + final_costs[best]),
            final_cost=float(final_costs[best]),
            is_final=can_end and must_end,
        )

    def can_end(self, within: float = np.inf) -> bool:
        """Whether a path ends here, at a cost this close to the best's."""
        final_costs, can_end = self._final_costs(must_end=True)
        costs = self._live["cost"]
        return can_end and bool((costs + final_costs).min() <= costs.min() + within)

    def trailing_pause(self) -> tuple[int, bool]:
        """How many last frames of the best path are a pause, and whether speech came before."""
        is_pause = self._units.is_pause
        steps = self._work.steps
        phone_states = self._graph.arcs["phone_state"]
        start = self._control["frame"]
        for step in self._steps_back(self._control["best_live"]):
            _, arc, frame, _ = steps[step].item()
            if phone_states[arc] and not is_pause[phone_states[arc]]:
                return int(self._control["frame"] - start), True
            if phone_states[arc]:
                start = frame
        return int(self._control["frame"]), False

    def settled_arcs(self) -> int:
        """Count the first arcs of the best path that all live paths share."""
        best = np.array([0, *list(self._steps_back(int(np.argmin(self._live["cost"]))))[::-1]])
        steps = distinct(self._live["step"])
        previous = self._work.steps["previous"]
        shared = len(best) - 1
        while len(steps):
            index = find(best, steps.astype(np.int64))
            shared = index[index >= 0].min(initial=shared)
            steps = distinct(previous[steps[index < 0]])
        return int(shared)

    def trellis(self) -> history.Trellis:
        """Copy out all the paths within the lattice beam of the best, to make a lattice from."""
        live = self._live.copy()
        control = self._control
        offsets = self._offsets()
        final_costs, _ = self._final_costs(True)
        totals = offsets[-1] + live["cost"] + final_costs
        is_kept = totals - totals.min() <= min(control["lattice_beam"], 1e30)
        live = live[is_kept]
        totals = totals[is_kept]
        steps = self._work.steps[: control["steps"]].copy()
        merges = self._work.merges[: control["merges"]].copy()
        count, merge_count = history.compact(
            steps, merges, live, totals - totals.min(), control["lattice_beam"]
        )
        steps = steps[:count]
        arcs = self._graph.arcs[steps["arc"]]
        # Step 0 took no arc, so it gets a free ε arc into the start state.
        arcs[0] = 0, 0, 0, 0, 0
        arcs["next"][0] = self._fst.start
        arcs["cost"][arcs["label"] > 0] += control["word_penalty"]
        return history.Trellis(
            steps=steps,
            arcs=arcs,
            costs_before=offsets[steps["frame"] + (arcs["phone_state"] > 0)] + steps["cost"],
            loop_costs=self._graph.states["loop_cost"][arcs["next"]],
            merges=merges[:merge_count],
            last_steps=live["step"].astype(np.int64),
            totals=totals,
            final_costs=final_costs[is_kept],
            frame_count=int(control["frame"]),
        )
