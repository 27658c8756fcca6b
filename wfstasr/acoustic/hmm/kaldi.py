"""Kaldi's transition model and tree, as units."""

from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, find, require
from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying, distinct_rows
from wfstasr.acoustic.hmm.units import ChainUnits, HmmUnits
from wfstasr.acoustic.phones import PLACES, SUFFIXES, Place, placed
from wfstasr.acoustic.units import INPUT_LABEL, Pauses
from wfstasr.formats.kaldi_model import KaldiModel, Split, Tree

_SILENCE_NAMES = ("sil", "<sil>", "sp", "silence", "pau")
MAX_PHONES = 2000


class Contexts(NamedTuple):
    """The HMM of each of Kaldi's phones between any two others.

    Attributes:
        states: The distinct HMMs, as rows of indices into the transition model's tuples.
        tables: For each phone, its HMMs as [left, right].
    """

    states: Array
    tables: list[Array]

    @classmethod
    def of(cls, model: KaldiModel, by_phone: dict[int, tuple[Array, Array]]) -> "Contexts":
        """Join each phone's own rows of tuples, and its [left, right] table of them."""
        phone_count = max(model.topology) + 1
        tables = [np.full((phone_count, phone_count), NO_HMM)] * phone_count
        width = most_states(model)
        rows = [
            np.pad(own, ((0, 0), (0, width - own.shape[1])), constant_values=-1)
            for own, _ in by_phone.values()
        ]
        states, index = distinct_rows(np.concatenate(rows))
        for phone, (own, table) in by_phone.items():
            tables[phone] = index[table]
            index = index[len(own) :]
        return cls(states.astype(np.int32), tables)


def most_states(model: KaldiModel) -> int:
    """The most states that emit in any phone. A model that cannot be units is refused."""
    states = [state for entry in model.topology.values() for state in entry[:-1]]
    require(all(s.pdf_class >= 0 for s in states), "only an HMM's last state may be non-emitting")
    require(min(map(len, model.topology.values())) > 1, "a phone has no state that emits")
    require(max(model.topology) <= MAX_PHONES, f"the limit is {MAX_PHONES:,} phones")
    return max(map(len, model.topology.values())) - 1


def has_chain_states(model: KaldiModel) -> bool:
    """Whether a state's first frame has another pdf than its later ones."""
    states = (state for entry in model.topology.values() for state in entry[:-1])
    return any(state.pdf_class != state.loop_pdf_class for state in states)


def distinct_hmms(table: Array) -> tuple[Array, Array]:
    """The distinct rows of [left, right, value], and a [left, right] table of their numbers."""
    rows = table.reshape(-1, table.shape[2])
    # Each row is hashed to one number, so that finding the distinct rows sorts only those.
    mixed = rows @ np.random.default_rng(0).integers(1 << 62, size=rows.shape[1])
    _, example, index = np.unique(mixed, return_index=True, return_inverse=True)
    return rows[example], index.reshape(table.shape[:2])


def _phones(names: list[str], model: KaldiModel) -> tuple[list[str], Array]:
    """The base phones, and Kaldi's number for each placed phone (0 if it has none)."""
    number = {names[phone]: phone for phone in sorted(model.topology)}
    has_places = any(name.endswith("_B") for name in number)
    stems = (name[:-2] if has_places and name[-2:] in SUFFIXES else name for name in number)
    bases = list(dict.fromkeys(stems))
    numbers = [number.get(base + end, number.get(base, 0)) for base in bases for end in SUFFIXES]
    return bases, np.array([0, *numbers])


def _pauses(names: list[str] | None, bases: list[str], numbers: Array) -> Pauses:
    """Make the optional silence that `names` gives, or else the phone with a usual name for it."""
    names = names or [base for name in _SILENCE_NAMES for base in bases if base.lower() == name]
    silence = bases.index(names[0]) if names and names[0] in bases else -1
    if silence < 0 or not numbers[placed(silence, Place.PAUSE)]:
        return Pauses(np.zeros(0, np.int64), np.zeros(0), 0.0, may_repeat=False)
    return Pauses(np.array([silence]), np.log([2]), float(np.log(2)), may_repeat=False)


def pdf_table(tree: Tree, phone: int, phone_count: int, class_count: int) -> Array:
    """One phone's pdfs, as [left, right, pdf class], with -1 where the tree has none."""
    table = np.full((phone_count, phone_count, class_count), -1)
    axis_of_key = {tree.centre - 1: 0, tree.centre + 1: 1, -1: 2}
    pending = [(tree.root, [set(range(size)) for size in table.shape])]
    while pending:
        node, region = pending.pop()
        if isinstance(node, int):
            table[np.ix_(*map(list, region))] = node
        elif isinstance(node, Split):
            require(-1 <= node.key < tree.width, "the tree asks about a phone outside its window")
            axis = axis_of_key.get(node.key)
            left_over = {phone} if axis is None else region[axis]
            for values, child in zip(node.values, node.children):
                part = left_over if values is None else left_over.intersection(values)
                if part:
                    left_over = left_over - part
                    pending.append(
                        (child, [part if i == axis else r for i, r in enumerate(region)])
                    )
    return table


def contexts_of(model: KaldiModel, tree: Tree) -> Contexts:
    """Ask a tree for the HMM of every phone in every context."""
    narrow = tree.centre in (0, 1) and 0 < tree.width - tree.centre <= 2
    require(narrow, "contexts wider than triphones are not supported")
    phone_count = max(model.topology) + 1
    shape = (phone_count, most_states(model), 1 << 20, 1 << 20)
    keys = np.ravel_multi_index(np.array(model.tuples).T, shape)
    by_key = np.argsort(keys)
    keys = keys[by_key]
    by_phone = {}
    for phone, entry in model.topology.items():
        classes = np.array([state[:2] for state in entry[:-1]])
        pdfs, table = distinct_hmms(pdf_table(tree, phone, phone_count, classes.max() + 1))
        pairs = np.maximum(pdfs, 0)[:, classes]
        wanted = (phone, np.arange(len(classes)), pairs[..., 0], pairs[..., 1])
        found = find(keys, np.ravel_multi_index(wanted, shape).ravel()).reshape(len(pdfs), -1)
        require(pdfs.min() >= 0 and found.min() >= 0, "tree and final.mdl are from different runs")
        by_phone[phone] = by_key[found], table
    return Contexts.of(model, by_phone)


def _transitions(
    model: KaldiModel, ours: Array, width: int, loop_scale: float
) -> tuple[Array, Array]:
    """Each tuple's costs, scaled as Kaldi's mkgraph.sh does, and what each transition id is."""
    probabilities = np.zeros((len(model.tuples), width + 1))
    labels = [(0, 0, False)]
    by_id = np.exp(model.log_probabilities.astype(float)).tolist()
    for row, (phone, position, pdf, loop_pdf) in enumerate(model.tuples):
        entry = model.topology[phone]
        for target in entry[position].next_states:
            require(0 <= target < len(entry), "a transition leads to no state")
            probabilities[row, width if target == len(entry) - 1 else target] += by_id[len(labels)]
            is_loop = target == position
            labels.append((loop_pdf if is_loop else pdf, ours[phone] * width + position, is_loop))
    loops = (np.arange(len(model.tuples)), np.array(model.tuples)[:, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        costs = -np.log(probabilities)
        loop_costs = loop_scale * costs[loops]
        costs += (1 - loop_scale) * np.log1p(-probabilities[loops])[:, None]
    costs[loops] = loop_costs
    return costs.astype(np.float32), np.array(labels, INPUT_LABEL)


def _our_phones(numbers: Array) -> Array:
    """The placed phone for each Kaldi phone. One that serves all places counts as internal."""
    ours = np.zeros(numbers.max() + 1, np.int64)
    for place in (Place.PAUSE, Place.SINGLE, Place.END, Place.BEGIN, Place.INTERNAL):
        phones = np.arange(1 + place, len(numbers), PLACES)
        ours[numbers[phones]] = phones
    return ours


def kaldi_units(
    model: KaldiModel,
    contexts: Contexts,
    names: list[str],
    silence_names: list[str] | None,
    loop_scale: float,
    is_chain: bool,
) -> HmmUnits:
    """Make units from Kaldi's transition model.

    Args:
        model: The contents of final.mdl.
        contexts: What its tree says.
        names: The phones by their numbers in phones.txt.
        silence_names: The contents of optional_silence.txt, if there is one.
        loop_scale: The self-loop scale of mkgraph.sh.
        is_chain: Whether its scores come from a network that was trained on whole sentences.
    """
    bases, numbers = _phones(names, model)
    pauses = _pauses(silence_names, bases, numbers)
    ours = _our_phones(numbers)
    silence = placed(pauses.phones, Place.PAUSE)
    ours[numbers[silence]] = silence
    costs, labels = _transitions(model, ours, most_states(model), loop_scale)
    _, _, pdf, loop_pdf = np.array(model.tuples, np.int32).T
    return (ChainUnits if is_chain else HmmUnits)(
        phones=bases,
        hmms=Hmms(contexts.states, pdf, loop_pdf, costs),
        tying=Tying.from_tables(contexts.tables, numbers, numbers),
        input_labels=labels,
        pauses=pauses,
    )
