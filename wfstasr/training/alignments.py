"""Alignments as runs of frames in one state, and what is counted from them."""

import numpy as np

from wfstasr._core.arrays import Array, join_records, records
from wfstasr.acoustic.phones import Place, base_of, place_of, placed
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.search.path import Path
from wfstasr.training.inventory import WIDTH, Inventory

# `label` is that of a word's first run.
RUN = np.dtype([("phone_state", "u2"), ("pdf", "u2"), ("frames", "u4"), ("label", "u4")])
IS_PAUSE = place_of(np.arange(1 << 16) // WIDTH) == Place.PAUSE  # by phone state


def begins_word(runs: Array) -> Array:
    place = place_of(runs["phone_state"].astype(np.int64) // WIDTH)
    return (runs["phone_state"] % WIDTH == 0) & ((place == Place.BEGIN) | (place == Place.SINGLE))


def state_runs(path: Path, pdfs: Array) -> Array:
    """Return a path's runs without their labels. `pdfs` translates the path's own numbers."""
    emits = path.arcs["phone_state"] > 0
    arcs = path.arcs[emits]
    frames = np.diff(path.frames[emits], append=path.frame_count)
    return records(
        RUN, len(arcs), phone_state=arcs["phone_state"], pdf=pdfs[arcs["pdf"]], frames=frames
    )


def runs_of(path: Path, pdfs: Array) -> Array:
    """Return a path's runs, with each word's label on its first run."""
    runs = state_runs(path, pdfs)
    labels = path.arcs["label"]
    runs["label"][begins_word(runs)] = labels[labels > 0]
    return runs


def phone_runs(runs: Array, width: int) -> tuple[Array, Array]:
    """Return an alignment's placed phones, and the frames of each. `width` is that of its units."""
    phones, positions = np.divmod(runs["phone_state"].astype(np.int64), width)
    starts = np.flatnonzero(positions == 0)
    return phones[starts], np.add.reduceat(runs["frames"].astype(np.int64), starts)


def powers(frames: Array) -> Array:
    """Return [x, x², 1] for each frame, whose sums are all that a Gaussian needs."""
    return np.column_stack([frames, np.square(frames), np.ones(len(frames), frames.dtype)])


def even_runs(inventory: Inventory, lexicon: Lexicon, words: list[str], frames: int) -> Array:
    """A flat start: each word's first pronunciation between two pauses, at an even pace."""
    spoken = [phone for word in words for phone in lexicon.phones_of(lexicon.numbers_of(word)[0])]
    phones = np.array([inventory.silence, *spoken, inventory.silence])
    lengths = inventory.lengths[phones]
    positions = np.concatenate(list(map(np.arange, lengths)))
    phone_states = placed(phones, Place.INTERNAL).repeat(lengths) * WIDTH + positions
    ends = np.arange(len(phone_states) + 1) * frames // len(phone_states)
    return records(RUN, len(phone_states), phone_state=phone_states, frames=np.diff(ends))


def contexts_of(alignments: list[Array], edge: int) -> Array:
    """Return the context of each run, as a row with the columns that the tree asks about."""
    runs = join_records(alignments)
    phone, position = np.divmod(runs["phone_state"].astype(np.int64), WIDTH)
    owner = np.repeat(np.arange(len(alignments)), list(map(len, alignments)))[position == 0]
    bases = base_of(phone[position == 0])
    index = np.cumsum(position == 0) - 1
    left, right = (np.where(np.roll(owner, n) == owner, np.roll(bases, n), edge) for n in (1, -1))
    left[:1] = right[-1:] = edge
    return np.column_stack([base_of(phone), position, left[index], right[index], place_of(phone)])


def frame_pdfs(runs: Array, length: int, is_left_out: Array | None = None) -> Array:
    """Return the pdf of each frame.

    It is -1 in the phone states that `is_left_out` marks, and throughout an unaligned utterance.
    """
    pdfs = runs["pdf"].astype(np.int64)
    pdfs = pdfs if is_left_out is None else np.where(is_left_out[runs["phone_state"]], -1, pdfs)
    return pdfs.repeat(runs["frames"]) if len(runs) else np.full(length, -1)


def count_transitions(runs: Array, pdf_count: int) -> Array:
    """Count the transitions, as an array [pdf, position to go to].

    No state goes back to position 0, so a run that is followed by that position has left its phone.
    """
    counts = np.zeros((pdf_count, WIDTH + 1))
    position = runs["phone_state"] % WIDTH
    following = np.roll(position, -1)
    np.add.at(counts, (runs["pdf"], position), np.maximum(runs["frames"], 1) - 1)
    np.add.at(counts, (runs["pdf"], np.where(following, following, WIDTH)), 1)
    return counts
