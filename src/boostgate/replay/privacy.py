"""What keeps people out of a run's results."""

from __future__ import annotations

import re

from boostgate.data.messages import shown

# A value that this many rows share, or this many clusters where there are any, points to none of them.
COMMON = 10

_SENSITIVE = re.compile("“[^”\n]*(”|$)", re.MULTILINE)


def sensitive(text: str) -> str:
    """Quote what tells of someone's health or habits, in marks that `without_sensitive` finds."""
    return f"“{shown(re.sub('[“”]', '', text))[1:-1]}”"


def without_sensitive(text: str) -> str:
    """For what is posted on a pull request, where more people read it than may see the data."""
    return _SENSITIVE.sub("(withheld)", text)
