"""How the text that a model was trained on was written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from boostgate.errors import ModelFileError


@dataclass(frozen=True, eq=False)
class Conventions:
    """What reading the training data settled. Later text is read alike, unless it proves otherwise."""

    # By decimal mark or order of dates, and whether a mark for thousands was seen.
    STYLES: ClassVar[dict[tuple[str, bool], str]] = {
        (".", False): "1.5",
        (".", True): "1,234.5",
        (",", False): "1,5",
        (",", True): "1.234,5",
        ("dmy", False): "dmy",
        ("mdy", False): "mdy",
    }
    DISPUTED: ClassVar[str] = "?"  # the style of a column on which two models differ

    notations: Mapping[str, str] = field(default_factory=dict)  # a style for each column's name
    missing: tuple[str, ...] | None = None  # the cells that the user called missing
    units: Mapping[str, str] = field(default_factory=dict)  # such as kg, by column
    centuries: Mapping[str, int] = field(default_factory=dict)  # the first year that two digits can mean
    # Of a libsvm file: "from 0", "from 1" (which leaves feature 0 empty), or "shifted" by first_index=1.
    indices: str = ""
    # 2 where a fit of this release made them. Older and imported models have 1, and read as they always did:
    # years from 1969, libsvm's indices as they stand, and a frame's "1.200" as 1.2.
    revision: int = 1
    code_pages: tuple[str, ...] = ()  # the encodings that can spell the model's text. Never stored

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"units": {}, "centuries": {}} | state)

    @classmethod
    def found(
        cls,
        notations: Mapping[str, str | None] = {},
        units: Mapping[str, str] = {},
        centuries: Mapping[str, int | None] = {},
        missing: tuple[str, ...] | None = None,
    ) -> Conventions:
        """Those of data that is read today. Columns that have nothing to record are left out."""
        return cls(_stated(notations), missing, _stated(units), _stated(centuries), revision=2)

    @classmethod
    def meaning(cls, style: str | None) -> tuple[str | None, bool]:
        """A style's decimal mark or order of dates, and whether it has a mark for thousands."""
        return _MEANINGS.get(style or "", (None, False))

    @property
    def change_values(self) -> bool:
        """Whether a reader that ignored them could get other numbers, without a word."""
        return bool(self.missing) or any(self.meaning(style)[0] == "," for style in self.notations.values())

    def read_alike(self, other: Conventions) -> bool:
        """Whether data that was read by the `other` ones has the values that these would give."""
        if self is other:
            return True
        ours, theirs = ((own.units, own.centuries, own.indices, own.revision) for own in (self, other))
        return ours == theirs and not self.change_values

    def updated(self, later: Conventions) -> Conventions:
        """Those of a model after a warm start on data with the `later` ones."""
        return replace(
            self,
            notations={**self.notations, **later.notations},
            missing=later.missing or self.missing,
        )

    @classmethod
    def shared(cls, several: Iterable[Conventions]) -> Conventions:
        """What several models can all be given. The first one's units and centuries count."""
        both = cls()
        for own in several:
            notations = dict(both.notations)
            for name, style in own.notations.items():
                agree = cls.meaning(notations.get(name, style))[0] == cls.meaning(style)[0]
                notations[name] = max(notations.get(name, ""), style, key=len) if agree else cls.DISPUTED
            both = cls(
                notations,
                (*(both.missing or ()), *(own.missing or ())) or None,
                units={**own.units, **both.units},
                centuries={**own.centuries, **both.centuries},
                revision=max(both.revision, own.revision),
                code_pages=both.code_pages or own.code_pages,
            )
        return both

    def to_json(self) -> dict[str, Any]:
        document = {
            "notations": dict(self.notations),
            "missing": list(self.missing or ()),
            "units": dict(self.units),
            "centuries": dict(self.centuries),
            "indices": self.indices,
            "revision": self.revision if self.revision > 1 else None,
        }
        return {key: value for key, value in document.items() if value}

    @classmethod
    def from_json(cls, document: Any) -> Conventions:
        absent = {"notations": {}, "missing": [], "units": {}, "centuries": {}, "indices": "", "revision": 1}
        match absent | document if isinstance(document, dict) else None:
            case {
                "notations": dict(notations),
                "missing": list(missing),
                "units": dict(units),
                "centuries": dict(centuries),
                "indices": "" | "from 0" | "from 1" | "shifted" as indices,
                "revision": 1 | 2 as revision,
            }:
                texts = (*notations.values(), *missing, *units.values())
                are_years = all(type(year) is int and 0 < year < 9900 for year in centuries.values())
                if are_years and all(isinstance(text, str) for text in texts):
                    return cls(notations, tuple(missing) or None, units, centuries, indices, revision)
        raise ModelFileError("The model's record of how its training file was written is damaged.")


def _stated(by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in by_name.items() if value}


_MEANINGS = {style: meaning for meaning, style in Conventions.STYLES.items()}
