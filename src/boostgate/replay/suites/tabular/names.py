"""What the names of a model's columns say: which class, target or quantile each stands for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from boostgate.data.values import Lookup, parse_number

_WORD = re.compile(r"(?<![^\W_])-?\d+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+")
# What people put around the name: "prob_yes", "P(yes)", "price_pred".
_FILLER = re.compile(
    r"p|pr|prob\w*|pred\w*|score|class|label|logit|margin|forecast|hat|is|of|y|q|quantile|output"
)


def _words(text: object, without: Sequence[str] = ()) -> list[str]:
    return [word for word in _WORD.findall(str(text).casefold()) if word not in without]


def _core(name: str, context: Sequence[str]) -> str:
    return " ".join(word for word in _words(name, _words(" ".join(context))) if not _FILLER.fullmatch(word))


def places_of(names: Sequence[str], known: Sequence[Any], context: Sequence[str] = ()) -> list[int | None]:
    """The position of what each name stands for. `context` may be part of a name too: "churn_yes"."""
    exact, spellings = Lookup(known), [" ".join(_words(each)) for each in known]
    loose = {text: at for at, text in enumerate(spellings) if text and spellings.count(text) == 1}

    def place(name: str) -> int | None:
        words = _words(name)
        # A class may itself have a word that is elsewhere a filler: "prob_class_a".
        tails = [" ".join(words[at:]) for at in range(len(words)) if not _core(" ".join(words[:at]), context)]
        texts = (*tails, _core(name, ()), _core(name, context))
        found = (exact.find(name), *(loose.get(text, exact.find(text or None)) for text in texts))
        return next((at for at in found if at is not None), None)

    return [place(name) for name in names]


def numbers_in(names: Sequence[str], context: Sequence[str] = ()) -> list[Any]:
    """The number that each name holds beside its fillers, or None."""
    return [parse_number(_core(name, context)) for name in names]


def quantile_places(names: Sequence[str], quantiles: Sequence[float]) -> list[int | None]:
    """For names such as "q0.1" or "p90"."""
    places = {round(scale * quantile, 9): at for scale in (100, 1) for at, quantile in enumerate(quantiles)}
    return [places.get(number) for number in numbers_in(names)]
