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
    best = min(matches, key=lambda match: (match.encoding == "cp1252", match.chaos), default=None)
    is_text = best is not None and (best.encoding == "utf_8" or best.bom or best.chaos <= _MOST_CHAOS)
    return best.encoding if best is not None and is_text else None
