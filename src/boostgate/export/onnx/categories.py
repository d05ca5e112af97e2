"""From a column of categories to their codes, matched as `predict` matches them.

`predict` forgives some ways of typing a text: padding, and in newer models letter case, kinds of space, curly
quotes and a final dot. ONNX has no portable operator that tidies text, but it has regular expressions. So a
text is first looked up as it is, and only the rows that are left meet those. An expression can only say yes
or no, so there is one for each bit of the code. It matches the spellings of every category with that bit.
"""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from boostgate.data.feature import Feature
from boostgate.data.values import gist
from boostgate.errors import ParameterError
from boostgate.export.onnx.graph import ML_DOMAIN, Graph
from boostgate.export.spellings import likely_spellings

# Of all of a feature's categories. RE2, which onnxruntime uses, compiles no expression much longer than this.
MAX_CHARACTERS = 50_000

_SPACE = r"[\s\v\x1c-\x1f\x85\pZ]"  # what Python takes for one
_NO_WIDTH = "[\u200b\u2060\ufeff]"
_LOOK_ALIKES = {"'": "['‘’]", '"': '["“”]', "-": "[-–—]", "ss": "(?:ss|ß)", "sss": "(?:sss|ßs|sß)"}  # noqa: RUF001
_INTERVAL = re.compile(r"[(\[].+, .+[)\]]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]+)?")


def codes(graph: Graph, feature: Feature, column: str, dtype: np.dtype) -> str:
    """float64 (rows, 1): each value's position among the categories, or NaN."""
    if feature.holds_strings:
        found = _of_texts(graph, feature, column)
    else:
        keys = np.array(feature.categories, dtype).astype(np.float64).tolist()
        found = _looked_up(graph, graph.cast(column, np.float64), _table(feature, keys), np.float64)
    return graph.add("Where", graph.add("Less", found, 0.0), np.nan, found)


def _table(feature: Feature, keys: list[str] | list[float]) -> dict[str | float, int]:
    table: dict[str | float, int] = dict(zip(keys, range(len(keys)), strict=True))
    if len(table) < len(keys):
        raise ParameterError(
            f"Some categories of {feature.name!r} can't be told apart in the input's type. "
            "Export with dtype='float64', or train on them as text."
        )
    return table


def _looked_up(graph: Graph, column: str, table: dict[str | float, int], key_type: type) -> str:
    """float64, with -1 for a value that is no key."""
    table = table or {"" if key_type is object else np.inf: -1}  # the operator needs one key
    tensors = {
        "keys_tensor": np.array(list(table), key_type),
        "values_tensor": np.array(list(table.values()), np.int64),
        "default_tensor": np.array([-1], np.int64),
    }
    return graph.cast(graph.add("LabelEncoder", column, domain=ML_DOMAIN, **tensors), np.float64)


def _of_texts(graph: Graph, feature: Feature, column: str) -> str:
    texts = list(map(str, feature.categories))
    table = _other_spellings(feature, texts) | _table(feature, texts)
    found = _looked_up(graph, column, table, object)
    if sum(map(len, texts)) > MAX_CHARACTERS:
        return found
    patterns = {code + 1: _pattern(feature, text, code) for code, text in enumerate(texts)}
    bits = [1 << place for place in range(len(texts).bit_length())]
    by_bit = {bit: "|".join(each for code, each in patterns.items() if each and code & bit) for bit in bits}
    padding = f"(?:{_SPACE}|{_NO_WIDTH})*" if feature.folds else f"{_SPACE}*"
    by_bit = {bit: f"{padding}(?:{choices}){padding}" for bit, choices in by_bit.items() if choices}
    if not by_bit:
        return found
    places = graph.add("Transpose", graph.add("NonZero", graph.add("Less", found, 0.0)))
    rest = graph.add("Unsqueeze", graph.add("GatherND", column, places), np.array([1], np.int64))
    matches = graph.add(
        "Concat", *(graph.add("RegexFullMatch", rest, pattern=p) for p in by_bit.values()), axis=1
    )
    terms = graph.add("Mul", graph.cast(matches, np.float64), np.array(list(by_bit), np.float64))
    numbers = graph.add("ReduceSum", terms, np.array([1], np.int64), keepdims=0)
    return graph.add("ScatterND", found, places, graph.add("Sub", numbers, 1.0))


def _other_spellings(feature: Feature, texts: list[str]) -> dict[str | float, int]:
    """Those to look up directly: as training or pandas spelt them, and the likeliest of very many texts."""
    guesses = list(feature.spellings)
    for text in filter(_INTERVAL.fullmatch, texts):  # in a column with gaps, whole ends turn into floats
        guesses += [re.sub(r"(?<![.\d])\d+(?![.\d])", r"\g<0>.0", text), re.sub(r"\.0(?!\d)", "", text)]
    if sum(map(len, texts)) > MAX_CHARACTERS:
        guesses += likely_spellings(texts)
    found = {guess: feature.lookup.find(guess) for guess in guesses}
    table: dict[str | float, int] = {guess: code for guess, code in found.items() if code is not None}
    for code, text in enumerate(texts):
        if feature.form == "converted" and _ISO_DATE.fullmatch(text):
            moment = dt.datetime.fromisoformat(text)
            table |= {str(moment): code, moment.isoformat(): code}
    return table


def _pattern(feature: Feature, text: str, code: int) -> str:
    """The unpadded spellings that find this category, if any but its own does.

    What is forgiven depends on the model, and on whether another category looks the same. So the feature is
    asked, with a sample of each kind of slip.
    """

    def finds(spelling: str) -> bool:
        return feature.lookup.find(f"\t{spelling}\t") == code

    text = text.strip()
    if not finds(text):
        return ""
    plain = gist(text)
    if plain and finds(f"{plain}.") and finds(f"{plain.upper()}."):
        if plain.endswith((".", " ")):  # only one dot is forgiven, so this needs its own
            return f"(?i:{_spelled(f'{plain}.', _loosely)})"
        choices = dict.fromkeys(_spelled(each, _loosely) for each in (plain, text.lower().removesuffix(".")))
        return rf"(?i:{'|'.join(choices)})\.?"
    if finds("\u2003\x1c".join(text.split())):
        return _spelled(text, _exactly)
    return "".join(map(_exactly, unicodedata.normalize("NFC", text)))


def _spelled(text: str, piece: Callable[[str], str]) -> str:
    """With any run of spaces between its words."""
    words = (re.findall("sss?|.", word) for word in unicodedata.normalize("NFC", text).split())
    return f"{_SPACE}+".join("".join(map(piece, word)) for word in words)


def _loosely(letters: str) -> str:
    return _LOOK_ALIKES.get(letters) or _exactly(letters)


def _exactly(letters: str) -> str:
    """An accent may also follow its letter as a character of its own."""
    if letters.isascii():
        return letters if letters.isalnum() else rf"\x{ord(letters):02x}"
    apart = unicodedata.normalize("NFD", letters)
    return letters if apart == letters else f"(?:{letters}|{''.join(map(_exactly, apart))})"
