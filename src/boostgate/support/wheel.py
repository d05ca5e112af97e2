"""A wheel of the running boostgate, for environments that can't get it from a package index."""

from __future__ import annotations

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_PREDICTING = tuple(
    f"boostgate.{name}." for name in ("tree.predict", "tree.cut_index", "objectives", "linear.weights")
)
_WHEEL = b"Wheel-Version: 1.0\nGenerator: boostgate\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    installed = importlib.metadata.distribution("boostgate")
    stem = f"boostgate-{installed.version}"
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts and _serves(path)
    }
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := installed.read_text(name)) is not None:
            files[f"{stem}.dist-info/{name}"] = text.encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def _serves(path: Path) -> bool:
    """Of the built kernels, which take megabytes, a stored model needs only those that predict."""
    return path.suffix != ".nbc" or path.name.startswith(_PREDICTING)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
