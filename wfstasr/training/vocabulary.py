"""The lexicon in training: completing it for a corpus, and learning its probabilities."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array, join_records
from wfstasr._core.flat_fst import FIRST_LABEL
from wfstasr._core.progress import log
from wfstasr.errors import InputError, some_of
from wfstasr.graph.compiling import MARKER
from wfstasr.lexicon.guessing import G2pSource, Pronouncer
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.lexicon.marks import NOISE_PHONES, SILENCE_PHONES, is_mark, is_silence
from wfstasr.training.alignments import IS_PAUSE, begins_word
from wfstasr.training.corpus import Corpus
from wfstasr.training.inventory import Inventory

_PRIOR_USES, _PRIOR_PAUSES = 1.0, 2.0
_FEW_WORDS = 1000


def _with_phone(lexicon: Lexicon, usual: tuple[str, ...], name: str) -> tuple[Lexicon, int]:
    """The lexicon's phone with one of the usual names, or a new one."""
    names = lexicon.phone_names
    found = [names.index(phone) for each in usual for phone in names if phone.lower() == each]
    if found:
        return lexicon, found[0]
    return dataclasses.replace(lexicon, phone_names=[*names, name]), len(names)


def _guessed(lexicon: Lexicon, words: list[str], g2p: G2pSource) -> Lexicon | None:
    try:
        guessed = Pronouncer(lexicon, g2p).lexicon_for(words)[0] if words else None
    except InputError as error:
        if g2p is not None:
            raise
        log.warning(f"no pronunciations can be guessed: {error}")
        return None
    if guessed:
        log.warning(
            f"the lexicon lacks {len(guessed.words):,} words, whose pronunciations are guessed: "
            f"{some_of(guessed.words)}"
        )
    return guessed


def complete(lexicon: Lexicon, corpus: Corpus, g2p: G2pSource) -> tuple[Lexicon, Inventory]:
    """Add the corpus's other words to the lexicon, and respell the corpus to agree with it."""
    words = list(corpus.word_counts)
    lacking = [word for word, number in zip(words, lexicon.find(words)) if number < 0]
    markers = [word for word in lacking if is_mark(word) or MARKER.fullmatch(word)]
    if guessed := _guessed(lexicon, [word for word in lacking if word not in markers], g2p):
        lexicon += guessed
    lexicon, silence = _with_phone(lexicon, SILENCE_PHONES, "SIL")
    rows = [(word, [silence], 1.0) for word in markers if is_silence(word)]
    if noises := [word for word in markers if not is_silence(word)]:
        lexicon, noise = _with_phone(lexicon, NOISE_PHONES, "SPN")
        rows += [(word, [noise], 1.0) for word in noises]
    if rows:
        lexicon += Lexicon.from_pronunciations(rows, lexicon.phone_names)
    spellings = {word: lexicon.words[n] for word, n in zip(words, lexicon.find(words)) if n >= 0}
    corpus.respell(spellings)
    is_noise = np.array(
        [name.lower() in SILENCE_PHONES + NOISE_PHONES for name in lexicon.phone_names]
    )
    return lexicon, Inventory(lexicon.phone_names, is_noise, silence)


def _numbers_in(lexicon: Lexicon, own: Lexicon) -> Array:
    """The lexicon's number for each of `own`'s pronunciations.

    It is -1 for those that alignment adds, such as the full word for an abbreviation.
    """
    numbers = np.full(len(own), -1)
    for i, word in enumerate(own.word.tolist()):
        listed = {lexicon.phones_of(n): n for n in reversed(lexicon.numbers_of(own.words[word]))}
        numbers[i] = listed.get(own.phones_of(i), -1)
    return numbers


def with_probabilities(
    lexicon: Lexicon, own: Lexicon, alignments: list[Array]
) -> tuple[Lexicon, float]:
    """The lexicon as the alignments use it, and how likely a pause is between any two words.

    `own` has the pronunciations that the labels number. This follows Chen and others (2015).
    """
    runs = join_records(alignments)
    owner = np.repeat(np.arange(len(alignments)), list(map(len, alignments)))
    starts = np.flatnonzero(begins_word(runs))
    used = _numbers_in(lexicon, own)[runs["label"][starts] - FIRST_LABEL]
    is_listed = used >= 0
    uses = np.bincount(used[is_listed], minlength=len(lexicon)) + _PRIOR_USES * np.exp(
        -lexicon.cost
    )
    most = np.zeros(len(lexicon.words))
    np.maximum.at(most, lexicon.word, uses)
    cost = np.log(most[lexicon.word] / uses).astype(np.float32)

    inside = (owner[starts[1:]] == owner[starts[:-1]]) & is_listed[:-1]
    before = used[:-1][inside]
    paused = IS_PAUSE[runs["phone_state"][starts[1:][inside] - 1]]
    usual = float((paused.sum() + 1) / (len(paused) + 2))
    sound = np.arange(len(lexicon))
    if len(own.words) < _FEW_WORDS:
        # Such a model is for grammars, which give no word an edge over its homophones. Pauses alone
        # would then always pick the same one, so homophones share their counts.
        first: dict[tuple[int, ...], int] = {}
        sound = np.array([first.setdefault(lexicon.phones_of(n), n) for n in sound.tolist()])
    gaps, pauses = (np.bincount(sound[before], each, len(sound))[sound] for each in (None, paused))
    silence = np.ones((len(lexicon), 3), np.float32)
    silence[:, 0] = np.where(
        gaps, (pauses + _PRIOR_PAUSES * usual) / (gaps + _PRIOR_PAUSES), np.nan
    )
    silence[:, 0] = silence[:, 0].clip(0.01, 0.99)
    return dataclasses.replace(lexicon, cost=cost, silence=silence), usual
