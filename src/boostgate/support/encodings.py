"""Which encoding some bytes have."""

from __future__ import annotations

from collections.abc import Sequence

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Those in which Windows and the Mac save a spreadsheet as text.
CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1259), 850, 874, 932, 949)),
    *("gbk", "big5", "euc-jp", "koi8-r", "mac-roman"),
)


def encoding_of(sample: bytes, code_pages: Sequence[str] = ()) -> str | None:
    """Unicode, or one of the code pages (by default, of all). None for what is no text."""
    import chardet

    choices = ["ascii", *_UNICODE, *(code_pages or CODE_PAGES)]
    found = chardet.detect_all(sample, True, include_encodings=choices, no_match_encoding=None)
    # A few accented words often fit two code pages equally, and the Western one is by far the commonest.
    return max(found, key=lambda each: (each["confidence"], each["encoding"] == "Windows-1252"))["encoding"]


def code_pages_for(text: str) -> tuple[str, ...]:
    """Those that can spell a text, if it rules any out. A few rows alone often fit the wrong one."""
    letters = "".join(letter for letter in set(text) if not letter.isascii())
    pages = CODE_PAGES if letters else ()
    return tuple(page for page in pages if letters.encode(page, "ignore").decode(page) == letters)
