"""Puts the answers of a worded scale in order: disagree ... agree, never ... always, low ... high.

An answer is a word and an adverb of degree. The word is a rung of a known ladder, or else any adjective or its
opposite, so that "not at all useful" and "very dissatisfied" need no list.
"""

import re
from collections.abc import Mapping, Sequence

from clusterd.tables.rows import name_key

FEWEST_RUNGS = 3

# Rungs rise, and words with | between them mean the same. A ladder's middle rung is its neutral one.
LADDERS = [
    "never, rarely|seldom|hardly ever|infrequently, occasionally, sometimes, often|frequently|regularly, "
    "usually|most of the time, always|all the time",
    "never, yearly|annually, quarterly, monthly, fortnightly, weekly, daily, hourly",
    "none|no, minimal, low, below average|below normal|lower middle|medium low, "
    "medium|med|mid|middle|moderate|average|normal, above average|above normal|upper middle|medium high, high, "
    "critical|urgent, extreme",
    "terrible|awful, bad, poor, below average, fair|average|ok|okay|satisfactory|acceptable, above average, good, "
    "great, excellent|outstanding",
    "none, minimal, mild|minor|slight|light, moderate, severe|major|heavy|serious, extreme, critical",
    "tiny, small, medium, large|big, huge",
    "xxs, xs, s, m, l, xl, xxl",
    "short, medium, long",
    "slow, medium|moderate|average, fast",
    "weak, medium|moderate|average, strong",
    "easy, medium|moderate, hard|difficult",
    "novice, beginner|basic, intermediate, advanced, expert",
    "worse, same|the same|about the same, better",
    "negative, mixed, positive",
    "oppose, mixed, support|favor|favour",
]
# How far each adverb moves a word away from the middle, in rungs. A negation carries it across.
DEGREES = {
    "not at all": -2.4,
    "not": -2.0,
    "not very|not so|not too|not really": -1.5,
    "slightly|a little|a little bit|a bit|mildly": -0.4,
    "somewhat|tend to|partly|almost": -0.3,
    "moderately|fairly|rather": -0.2,
    "mostly": -0.1,
    "quite|quite a bit": 0.1,
    "very|very much|much|a lot|highly|extra": 0.2,
    "strongly|definitely|a great deal": 0.3,
    "extremely|completely|totally|entirely|absolutely|fully": 0.4,
}
# A question has these rungs even if nobody in the training rows chose one of them.
USUAL_SCALES = [
    ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"],
    ["very dissatisfied", "dissatisfied", "neutral", "satisfied", "very satisfied"],
    ["very unlikely", "unlikely", "neutral", "likely", "very likely"],
    ["never", "rarely", "sometimes", "often", "always"],
]

_DEGREES = {adverb: degree for adverbs, degree in DEGREES.items() for adverb in adverbs.split("|")}
_ADVERB = "|".join(sorted(_DEGREES, key=len, reverse=True))
_GRADED = re.compile(rf"(?:({_ADVERB})(?: |$))?(.*?)(?: ({_ADVERB}))?")
_NEUTRAL = re.compile(r"neutral|undecided|indifferent|neither\b.*")
_NO_ANSWER = re.compile(
    r"missing|unknown|unsure|not sure|no (opinion|answer|response)|not applicable|does not apply|refused"
    r"|(i )?(do not|don ?t) know|(i )?prefer not to \w+"
)


def _words(answer: str) -> str:
    """Drops punctuation, and the number in "4 - Agree" or "Agree (4)"."""
    return " ".join(re.findall(r"[^\W\d_]+", name_key(answer)))


def is_no_answer(answer: str) -> bool:
    """Whether the answer is one such as "don't know", which is on no scale."""
    return bool(_NO_ANSWER.fullmatch(_words(answer)))


def _places(ladder: str) -> dict[str, float]:
    rungs = ladder.split(", ")
    return {word: at - (len(rungs) - 1) / 2 for at, rung in enumerate(rungs) for word in rung.split("|")}


_LADDERS = [_places(ladder) for ladder in LADDERS]


def _score(words: str, places: Mapping[str, float]) -> float | None:
    if words in places:
        return places[words]
    if _NEUTRAL.fullmatch(words):
        return 0.0
    graded = _GRADED.fullmatch(words)
    if not graded or graded[2] not in places:
        return None
    place, degree = places[graded[2]], _DEGREES.get(graded[1] or graded[3], 0.0)
    return place * (1 + degree) if degree < -1 else place + degree * (-1 if place < 0 else 1)


def _own_ladder(answers: Sequence[str]) -> dict[str, float]:
    """The shortest adjective among the answers, and its opposites. An adverb may also stand alone."""
    graded = (_GRADED.fullmatch(words) for words in answers if not _NEUTRAL.fullmatch(words))
    adjective = min((found[2] for found in graded if found and found[2]), key=len, default="")
    return {prefix + adjective: -1.0 for prefix in ("un", "dis", "in", "im", "ir")} | {adjective: 1.0, "": 1.0}


def _scored(answers: Sequence[str]) -> list[float] | None:
    """Returns the answers' places on the first ladder that has one for each, and no two alike."""
    for places in (*_LADDERS, _own_ladder(answers)):
        scores = [score for words in answers if (score := _score(words, places)) is not None]
        if len(set(scores)) == len(answers):
            return scores
    return None


def could_be_answers(levels: Sequence[str]) -> bool:
    """Whether these may be some of the levels of a worded scale."""
    return _scored([_words(level) for level in levels if not is_no_answer(level)]) is not None


def order_answers(levels: Sequence[str]) -> list[str] | None:
    """Returns the rungs of the scale that these levels are answers on, from low to high, or None if there is none."""
    answers = [level for level in levels if not is_no_answer(level)]
    words = list(map(_words, answers))
    if len(answers) < FEWEST_RUNGS or not all(words) or (scores := _scored(words)) is None:
        return None

    spellings = {name_key(answer): answer for answer in answers}
    for usual in USUAL_SCALES:
        if set(spellings) <= set(usual):
            return [spellings.get(rung, rung) for rung in usual]
    return [answer for _, answer in sorted(zip(scores, answers, strict=True))]
