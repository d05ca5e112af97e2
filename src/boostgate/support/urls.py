"""Keeping passwords out of what we print and store."""

from __future__ import annotations

import re

# Greedy up to the last @ of the word: people paste passwords with @ or / in them and don't escape them.
_IN_USER_INFO = re.compile(r"(\b[a-z][\w+.-]*://[^\s:/]*:)\S*@", re.IGNORECASE)
_IN_QUERY = re.compile(
    r"([?&;][\w-]*(?:password|passwd|pwd|token|secret[\w-]*|account_?key|sig|signature)=)[^\s&;'\"]*",
    re.IGNORECASE,
)


def without_password(text: str) -> str:
    """The text, with the password of every URL in it replaced by stars."""
    return _IN_QUERY.sub(r"\1***", _IN_USER_INFO.sub(r"\1***@", text))
