"""Which encoding some bytes have."""

from __future__ import annotations

import math

_MOST_CHAOS = 0.5  # text in another script has more when it is read as Western


def encoding_of(sample: bytes) -> str | None:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. None for any other text, and for what is no text."""
    from charset_normalizer import from_bytes

    wide = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
    choices = ["utf_8", *(wide if b"\0" in sample.rstrip(b"\0") else ["cp1252"])]
    matches = from_bytes(sample, cp_isolation=choices, threshold=math.inf, preemptive_behaviour=False)
    best = min(matches, key=lambda m: (m.encoding == "cp1252", not _has_lines(str(m)), m.chaos), default=None)
    if best is None or (best.encoding == "cp1252" and best.chaos > _MOST_CHAOS):
        return None
    return best.encoding if best.encoding not in wide or best.bom or _has_lines(str(best)) else None


def _has_lines(text: str) -> bool:
    return "\0" not in text.rstrip("\0") and ("\n" in text or "\r" in text or text.isascii())
