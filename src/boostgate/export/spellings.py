"""Other spellings of categories, for formats that can only look a text up as it is."""

from __future__ import annotations

from collections.abc import Iterable


def likely_spellings(texts: Iterable[str]) -> list[str]:
    """The commonest slips in typing or pasting each text. `predict` need not forgive them all."""
    found = []
    for text in texts:
        found += [text.lower(), text.upper(), text.title(), text.capitalize()]
        found += [text.strip(), f"{text} ", f" {text}", text.replace(" ", "\xa0")]
    return found
