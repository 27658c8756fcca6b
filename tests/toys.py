"""Small random models, lexicons and LMs, and a slow decoder that shares no code with ours."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from wfstasr import AcousticModel, Lexicon, SearchOptions
from wfstasr.acoustic.hmm import Hmms, HmmUnits, Tying, distinct_rows
from wfstasr.acoustic.units import INPUT_LABEL, Pauses

PHONES = ["a", "b", "c", "SIL", "NOISE"]
SIL, NOISE = 3, 4
EXACT = {"beam": math.inf, "max_active": 10**7}
WIDTH, PDFS = 3, 12
# The positions that each state can go to. WIDTH is the exit.
TOPOLOGIES = {
    "one state": [[0, 3]],
    "no loops": [[1], [3]],
    "two states": [[0, 1], [1, 3]],
    "skips": [[0, 1, 2], [1, 2, 3], [2, 3]],
    "goes back": [[0, 1, 2], [1, 2], [1, 2, 3]],
}


def placed(phones):
    places = [3] if len(phones) == 1 else [0, *[1] * (len(phones) - 2), 2]
    return [1 + 5 * phone + place for phone, place in zip(phones, places)]


@dataclass
class Toy:
    model: AcousticModel
    states: np.ndarray  # [centre, left, right, position]: the truth that `model` packs

    @classmethod
    def make(cls, seed, pauses=None):
        random = np.random.default_rng(seed)
        count = 1 + 5 * len(PHONES)
        pdfs, costs = [], []
        states = np.full((count, count, count, WIDTH), -1)
        for centre in range(1, count):
            for position, targets in enumerate(
                random.choice(np.array(list(TOPOLOGIES.values()), object))
            ):
                choices = len(pdfs) + np.arange(2)
                for pdf in random.choice(PDFS, 2, replace=False):
                    pdfs.append((pdf, random.integers(PDFS)))
                    costs.append(
                        [random.random() if t in targets else np.inf for t in range(WIDTH + 1)]
                    )
                left, right = random.integers(2, size=(2, count))
                states[centre, :, :, position] = random.choice(choices, (2, 2))[np.ix_(left, right)]
        rows, index = distinct_rows(states[1:].reshape(-1, WIDTH))
        tables = [np.full((count, count), -1), *index.reshape(-1, count, count)]
        pdfs[0] = pdfs[0][0], PDFS - 1
        pdf, loop_pdf = np.array(pdfs, np.int32).T
        labels = itertools.product(range(PDFS), range(WIDTH, count * WIDTH), (False, True))
        pauses = int(random.integers(3)) if pauses is None else pauses
        model = AcousticModel(
            units=HmmUnits(
                phones=PHONES,
                hmms=Hmms(rows.astype(np.int32), pdf, loop_pdf, np.array(costs, np.float32)),
                tying=Tying.from_tables(tables, np.arange(count), np.arange(count)),
                input_labels=np.array([(0, 0, False), *labels], INPUT_LABEL),
                pauses=Pauses(
                    np.array([SIL, NOISE])[:pauses], np.array([0.7, 1.1])[:pauses], 0.3, pauses == 2
                ),
            ),
            features=None,
            scorer=None,
            frame_seconds=1.0,
            defaults=SearchOptions(lm_weight=1.0, **EXACT),
            name=f"toy {seed}",
        )
        return cls(model, states)

    def spans(self, left, centre, right, scores, arriving):
        """Given the cost of entering an HMM at each frame, the cost and entry of each exit."""
        hmms = self.model.units.hmms
        states = [s for s in self.states[centre, left, right] if s >= 0]
        inside, leaving = [(math.inf, ())] * len(states), [(math.inf, ())]
        for frame, row in enumerate(scores):
            entered = []
            for to, state in enumerate(states):
                ways = [
                    (arriving[frame][0] - row[hmms.pdf[state]], (*arriving[frame][1], frame))
                ] * (to == 0)
                for at, (cost, starts) in enumerate(inside):
                    pdf = hmms.loop_pdf[state] if at == to else hmms.pdf[state]
                    ways.append((cost + hmms.costs[states[at], to] - row[pdf], starts))
                entered.append(min(ways))
            inside = entered
            leaving.append(
                min((c + hmms.costs[s, WIDTH], starts) for s, (c, starts) in zip(states, inside))
            )
        return leaving

    def align(self, phones, scores):
        """The cost of the best state sequence through placed phones, and where each starts."""
        arriving = [(0.0, ())] + [(math.inf, ())] * len(scores)
        for triphone in zip([0, *phones], phones, [*phones[1:], 0]):
            arriving = self.spans(*triphone, scores, arriving)
        return arriving[-1]

    def pause_cost(self, gap):
        """The cost of a sequence of base phones between two words."""
        pauses = self.model.units.pauses
        costs = dict(zip(pauses.phones, pauses.costs))
        if len(gap) > 1 and not pauses.may_repeat:
            return math.inf
        return sum(costs.get(phone, math.inf) for phone in gap) if gap else pauses.no_pause_cost

    def brute_force(self, entries, sentence_cost, scores):
        """The cheapest (cost, words, word starts and ends), from every sequence of words and pauses."""
        best = (math.inf, (), ())
        pending = [[]]
        while pending:
            items = pending.pop()
            phones = [phone for _, spelling, _ in items for phone in spelling]
            words = tuple(word for word, _, _ in items if word)
            gaps = "".join("|" if word else str((s[0] - 1) // 5) for word, s, _ in items).split("|")
            cost = sum(self.pause_cost(list(map(int, gap))) for gap in gaps)
            if cost == math.inf:
                continue
            acoustic, starts = self.align(phones, scores)
            cost += acoustic + sentence_cost(words) + sum(own for _, _, own in items)
            if cost < best[0]:
                edges = [
                    (*starts, len(scores))[n] for n in np.cumsum([0, *(len(i[1]) for i in items)])
                ]
                best = (
                    cost,
                    words,
                    tuple(span for span, i in zip(itertools.pairwise(edges), items) if i[0]),
                )
            more = [(word, placed(spelling), -math.log(p)) for word, spelling, p in entries]
            more += [(None, [1 + 5 * phone + 4], 0) for phone in (SIL, NOISE)]
            pending += [
                [*items, item] for item in more if len(phones) + len(item[1]) <= len(scores)
            ]
        return best


def random_entries(random, words):
    """(word, phones, probability), with homophones, variants and words that begin others."""
    entries = {}
    for word in [*words, *random.choice(words, 2)]:
        phones = tuple(random.integers(3, size=random.integers(1, 4)).tolist())
        if entries and random.random() < 0.25:
            phones = list(entries)[random.integers(len(entries))][1]
        entries[str(word), phones] = round(random.uniform(0.3, 1), 3)
    return [(word, phones, p) for (word, phones), p in entries.items()]


def lexicon_of(entries):
    rows = [(0, word, [str(p), *(PHONES[n] for n in phones)]) for word, phones, p in entries]
    return Lexicon.from_lines(rows, PHONES, "toy")


def random_ngrams(random, words, order):
    """n-gram: (log10 probability, back-off), closed under taking prefixes."""
    table = {(word,): None for word in [*words, "<s>", "</s>"]}
    for length in range(1, order):
        for history in [h for h in table if len(h) == length and h[-1] != "</s>"]:
            table.update({(*history, w): None for w in [*words, "</s>"] if random.random() < 0.4})
    return {
        ngram: (round(-random.random(), 3), round(-random.random(), 3) * (len(ngram) < order))
        for ngram in table
    }


def arpa_text(table):
    order = max(map(len, table))
    lines = [
        "\\data\\",
        *(f"ngram {n}={sum(len(g) == n for g in table)}" for n in range(1, order + 1)),
    ]
    for n in range(1, order + 1):
        lines += ["", f"\\{n}-grams:"]
        lines += [
            f"{p}\t{' '.join(g)}" + f"\t{b}" * (n < order)
            for g, (p, b) in table.items()
            if len(g) == n
        ]
    return "\n".join([*lines, "", "\\end\\", ""])


def cheapest_reading(table, words):
    """A sentence's cost when, as in G, backing off is allowed at any time."""
    order = max(map(len, table))
    paths = {("<s>",)[: order - 1]: 0.0}
    for word in [*words, "</s>"]:
        after = {}
        for history, total in paths.items():
            for skip in range(len(history) + 1):
                ngram = (*history[skip:], word)
                if ngram in table:
                    state = ngram[max(0, len(ngram) - order + 1) :]
                    after[state] = max(after.get(state, -math.inf), total + table[ngram][0])
                total += table.get(history[skip:], (0, 0))[1]
        paths = after
    return -math.log(10) * max(paths.values())


def toy_sources(seed, folder, word_count):
    random = np.random.default_rng(seed)
    words = [f"w{n}" for n in range(word_count)]
    toy, entries = Toy.make(seed), random_entries(random, words)
    table = random_ngrams(random, words, order=1 + seed % 4)
    (folder / "lm.arpa").write_text(arpa_text(table))
    sources = {"model": toy.model, "lexicon": lexicon_of(entries), "lm": folder / "lm.arpa"}
    return toy, entries, table, sources


def random_scores(seed, frames):
    return -6 * np.random.default_rng(seed).random((frames, PDFS))
