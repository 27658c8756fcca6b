"""What decoding returns."""

from dataclasses import dataclass, field

from wfstasr._core.arrays import require
from wfstasr.language.grammar.parsing import Parse
from wfstasr.language.grammar.tags import Value
from wfstasr.lattice.lattice import Hypothesis, Lattice
from wfstasr.results.parts import Caption
from wfstasr.results.parts import Choice as Choice
from wfstasr.results.parts import Mismatch as Mismatch
from wfstasr.results.parts import Span as Span
from wfstasr.results.parts import Tag as Tag
from wfstasr.results.parts import Trace as Trace
from wfstasr.results.parts import Word as Word
from wfstasr.results.writers import WRITERS


@dataclass(frozen=True)
class Result:
    """What was heard in one utterance, or in one recording that was cut at its silences.

    Attributes:
        id: The utterance's id.
        words: The words, with their times.
        duration: The length of the speech, in seconds.
        cost: The best path's cost, which is `graph_cost + acoustic_cost / lm_weight`.
        graph_cost: The part of the cost that comes from the graph.
        acoustic_cost: Minus the log-likelihood of the frames.
        reached_final: False if the best path stops short of a sentence's end.
        warning: Why the result is empty or incomplete, or None.
        error: Why an utterance of a batch could not be decoded, or None.
        accepted: False if a grammar rejects it, or a stranger is ignored. It then has no tags or
            parse, and no words but those of a fallback.
        guess: The best path's words, whether they were accepted or not.
        confidence: With a grammar, the probability that the rule and every slot are right.
        parse: How the grammar matched the words, or None.
        tags: The grammar's semantic tags.
        start: When it begins in a stream or a long recording. The words' times include this.
        segments: The results of its parts, if it was cut at silences.
        nbest: The best sentences, best first, if they were asked for.
        lattice: The lattice, if one was asked for.
        choices: The competing values of each slot, the likeliest first, even if it is rejected.
        trace: The path from which `phones` and `states` are read.
        dictated: True if the words are a fallback's dictation, and no command. It is then not
            `accepted`, and `guess`, `confidence`, `nbest` and `lattice` are still the grammar's.
        channel: The channel that it was heard on, counted from 0, or None if it is not just one.
        speaker: With voices, the name of the one who spoke, or None for a stranger or for several.
        speaker_score: With voices, the log odds of the likeliest one, even if it is not named.
        mismatches: Where an aligned transcript differs from the audio.
        captions: An aligned transcript with its own punctuation, from which subtitles are made.

    Example:
        >>> import wfstasr
        >>> result = wfstasr.Recognizer(grammar="lights").decode("examples/kitchen.wav")
        >>> result.text, result.slots["room"]
        ('turn on the light in the kitchen', 'kitchen')
        >>> print(result.as_format("ctm"), end="")
        kitchen 1 ... turn ...
    """

    id: str
    words: list[Word] = field(default_factory=list)
    duration: float = 0.0
    cost: float = 0.0
    graph_cost: float = 0.0
    acoustic_cost: float = 0.0
    reached_final: bool = False
    warning: str | None = None
    error: str | None = None
    accepted: bool = True
    guess: str = ""
    confidence: float | None = None
    parse: Parse | None = None
    tags: list[Tag] = field(default_factory=list)
    start: float = 0.0
    segments: list["Result"] = field(default_factory=list)
    nbest: list[Hypothesis] = field(default_factory=list)
    lattice: Lattice | None = field(default=None, compare=False)
    choices: dict[str, list[Choice]] = field(default_factory=dict)
    trace: Trace | None = field(default=None, compare=False, repr=False)
    dictated: bool = False
    channel: int | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    captions: list[Caption] = field(default_factory=list, compare=False, repr=False)
    speaker: str | None = None
    speaker_score: float | None = None

    @property
    def phones(self) -> list[Span]:
        """The phones with their times. Pauses are included, so they cover the whole speech."""
        if self.trace:
            return self.trace.spans(whole_phones=True)
        return [phone for part in self.segments for phone in part.phones]

    @property
    def states(self) -> list[Span]:
        """The HMM states with their times, each named `phone.position`."""
        if self.trace:
            return self.trace.spans(whole_phones=False)
        return [state for part in self.segments for state in part.states]

    @property
    def text(self) -> str:
        """The words, with spaces between them."""
        return " ".join(word.word for word in self.words)

    def as_format(self, name: str) -> str:
        """Format the result as `wfstasr decode --format` writes it.

        Args:
            name: "text", "json", "ctm", "textgrid", "srt" or "vtt", in any letter case.

        Returns:
            The content of a file in that format.

        Raises:
            InputError: If there is no such format.
        """
        require(name.lower() in WRITERS, f"the format must be one of {', '.join(WRITERS)}")
        return WRITERS[name.lower()](self)

    @property
    def rule(self) -> str | None:
        """The name of the grammar's rule that matched, or None."""
        return self.parse.rule if self.parse else None

    @property
    def slots(self) -> dict[str, Value]:
        """The tags' values by name. Of several with one name, the last counts."""
        return {tag.name: tag.value for tag in self.tags}
