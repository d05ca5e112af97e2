"""Time zones. A time is held as an instant; its zone says what the clock and the calendar showed then."""

from __future__ import annotations

import datetime as dt
import functools
import re
import zoneinfo
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostgate.data.messages import shown
from boostgate.errors import DataError

NO_ZONE = ""  # the zone of times that are read off a clock and no more

_FIXED = re.compile(r"[+-]\d\d:\d\d")
_ENDS_IN_OFFSET = re.compile(r"\d[Tt ]\d\d(:?\d\d){0,2}([.,]\d+)? ?([zZ]|[+-]\d\d(:?\d\d)?)\s*$")
_MOST_COMPARED = 256  # times spread over a column show its changes of offset well enough
_WEEK = 7 * 86_400  # no zone has changed its offset and changed back within less
_FIRST, _LAST = -2_208_988_800, 4_102_444_800  # 1900 and 2100; the offsets at those ends hold beyond them


def has_zone(value: Any) -> bool:
    """Of one time, which may be ISO text."""
    if isinstance(value, str):
        return _ENDS_IN_OFFSET.search(value) is not None
    return getattr(value, "tzinfo", None) is not None


def zone_of(times: Sequence[Any]) -> str:
    """The zone of some dates and times, none of them missing: a name, an offset like "+05:30", or NO_ZONE.

    Times that only state their offsets, as ISO text does, get the first named zone that has those offsets at
    those instants, so that summer time is known in later years too. If there is none, they count in UTC.
    """
    n_zoned = sum(map(has_zone, times))
    if not n_zoned:
        return NO_ZONE
    if n_zoned < len(times):
        raise DataError("some of its times have a time zone and some have none. Give all of them a zone.")
    names = {name_of(zone) for zone in {time.tzinfo for time in times}}
    if len(names) == 1 and None not in names:
        return names.pop() or "UTC"
    compared = times[:: 1 + len(times) // _MOST_COMPARED]
    for name in sorted(zoneinfo.available_timezones(), key=lambda name: ("/" not in name, name)):
        zone = zoneinfo.ZoneInfo(name)
        if all(time.astimezone(zone).utcoffset() == time.utcoffset() for time in compared):
            return name
    return "UTC"


def name_of(zone: dt.tzinfo) -> str | None:
    """None if its rules have no name that `zoneinfo` knows."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo's, and pytz's
    offset = zone.utcoffset(None)
    if name is not None or offset is None:
        return name
    minutes = round(offset.total_seconds() / 60)
    return (
        f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"
    )


def check_zones(trained: str | None, is_zoned: bool) -> None:
    """Refuse times that can't be placed beside those of training. None: the model didn't record a zone."""
    if trained is None or bool(trained) == is_zoned:
        return
    if is_zoned:
        raise DataError(
            "its times have a time zone, and those of training had none. Convert them to the clock that "
            "training used, and drop the zone: .dt.tz_convert(zone).dt.tz_localize(None)."
        )
    raise DataError(
        f"its times have no time zone, and those of training were in {trained}. Say which clock they show, "
        f"as with .dt.tz_localize({trained!r}), or write their offset."
    )


@functools.cache
def offset_changes(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The instants at which a zone's offset changes, and its offsets before, between and after: in seconds.

    A model keeps this table beside the name. So it predicts the same under any release of the zone database,
    and in ONNX.
    """
    zone = zone_named(name)

    def offset(instant: int) -> float:
        moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(seconds=instant)
        return (moment.astimezone(zone).utcoffset() or dt.timedelta()).total_seconds()

    changes, offsets = [], [offset(_FIRST)]
    for end in range(_FIRST + _WEEK, _LAST, _WEEK):
        if offset(end) != offsets[-1]:
            before, after = end - _WEEK, end
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset(end))
    return np.array(changes, np.float64), np.array(offsets)


def zone_named(name: str) -> dt.tzinfo:
    if name in (NO_ZONE, "UTC"):
        return dt.UTC
    if _FIXED.fullmatch(name):
        return dt.timezone(int(name[0] + "1") * dt.timedelta(hours=int(name[1:3]), minutes=int(name[4:])))
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError):
        raise DataError(
            f"The time zone {shown(name)} is unknown here. Install tzdata, or convert the times to another."
        ) from None
