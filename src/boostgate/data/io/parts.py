"""The files that make up a folder or a glob.

Every file that holds data is a part, whatever its name. Only these are not: hidden and empty files, the
descriptions that people keep beside data, and what a writer's own log says it never committed.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from pyarrow import fs

from boostgate.data.io.files import DataFile
from boostgate.data.messages import refusing
from boostgate.errors import DataError, suggest

_HIDDEN = re.compile(r"/(\.|_[^/=]*(/|$))")  # as for Spark, a folder such as _year=2024 is a partition
_NO_DATA = re.compile(
    r"(?i)/(~\$[^/]*|(readme|licen[cs]e|manifest|thumbs\.db|desktop\.ini)(\.(txt|rst))?"
    r"|[^/]*(schema|manifest|metadata|info|config)[^/]*\.json"
    r"|[^/]*(\.(md|ya?ml|toml|sql|py|ipynb|pdf|png|html|log|crc|md5|sha\d*|bak|tmp|metadata)|_\$folder\$))$"
)
_PACKED = re.compile(r"\.(gz|bz2|xz|zst|zip)$")
_HIVE_TRANSACTION = re.compile(r"/(delete_)?delta_\d+_\d+[^/]*/")


def find_parts(place: DataFile) -> list[DataFile]:
    """The one file, or the parts of a folder or glob in natural order: part.2 before part.10."""
    kind = place.info().type
    if kind not in (fs.FileType.NotFound, fs.FileType.Directory):
        return [place]
    system, is_glob = place.filesystem, kind == fs.FileType.NotFound
    root = re.sub(r"/[^/]*[*?[].*", "", place.path) if is_glob else place.path
    found = _files_under(system, _matches(place, root) if is_glob else [root])
    visible = [name for path in found if not _HIDDEN.search(name := path[len(root) :])]
    visible.sort(key=lambda name: ([int(w) if w.isdecimal() else w for w in re.split(r"(\d+)", name)], name))
    _refuse_logged_tables(system, root, visible)
    names = [name for name in visible if found[root + name] and not _NO_DATA.search(name)]
    if is_glob and not names:  # then such files are what was asked for
        names = [name for name in visible if found[root + name]]
    names = _committed(system, root, names)
    if not names:
        raise DataError("It is a folder without files of data. Name a file, or a glob.")
    _refuse_copies(names)
    return [DataFile(name[1:], root + name, system, _partition(name)) for name in names]


def column_names(files: Sequence[DataFile], stored: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The columns that each part stores, and then those that folders such as year=2024 name."""
    for file, own in zip(files, stored, strict=False):
        if differing := set(own) ^ set(stored[0]):
            raise DataError(
                f"Only one of {files[0].name} and {file.name} has the column {min(differing)!r}. "
                "If one is no part of the table, name the parts with a glob."
            )
    return *stored[0], *dict.fromkeys(key for file in files for key in file.partition if key not in stored[0])


def _matches(place: DataFile, root: str) -> list[str]:
    from fsspec.implementations.arrow import ArrowFSWrapper

    matches = [] if root == place.path else ArrowFSWrapper(place.filesystem).glob(place.path)
    if not matches:
        folder, name = os.path.split(place.path)
        hint = suggest(name, os.listdir(folder)[:5000]) if os.path.isdir(folder) else ""
        raise DataError(f"No such file or directory. {hint if hint.startswith('Did') else 'Check the path.'}")
    return matches


def _files_under(system: fs.FileSystem, paths: list[str]) -> dict[str, int]:
    """The size of each file at or below these paths."""
    found = system.get_file_info(paths)
    for folder in [info.path for info in found if info.type == fs.FileType.Directory]:
        found += system.get_file_info(fs.FileSelector(folder, recursive=True))
    return {info.path: info.size for info in found if info.is_file}


def _partition(name: str) -> dict[str, Any]:
    pairs = (map(unquote, pair) for pair in re.findall(r"/([^/=]+)=([^/]*)(?=/)", name))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _table_folder(path: str) -> str:
    """The folder above a file's partitions."""
    return re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", path)


def _is_folder(system: fs.FileSystem, path: str) -> bool:
    return system.get_file_info(path).type == fs.FileType.Directory


def _refuse_logged_tables(system: fs.FileSystem, root: str, names: list[str]) -> None:
    """The files of such tables include deleted rows, which only their log tells."""
    for folder in {_table_folder(root + name) for name in names}:
        if _is_folder(system, f"{folder}/_delta_log"):
            raise DataError(f"It takes files from the Delta table {folder}. Name that table's own folder.")
    for what, is_one in (
        ("a Hudi", _is_folder(system, f"{root}/.hoodie")),
        ("an Iceberg", any(name.endswith(".metadata.json") for name in names)),
        ("a transactional Hive", any(map(_HIVE_TRANSACTION.search, names))),
    ):
        if is_one:
            raise DataError(f"It is {what} table. Export its rows as Parquet.")


def _refuse_copies(names: list[str]) -> None:
    """Unpacking a file often leaves the packed one beside it."""
    first: dict[str, str] = {}
    for name in names:
        other = first.setdefault(_PACKED.sub("", name), name)
        if other != name:
            raise DataError(f"{other[1:]} and {name[1:]} may hold the same rows. Remove one, or use a glob.")


def _committed(system: fs.FileSystem, root: str, names: list[str]) -> list[str]:
    """Without the files of Spark's failed or replaced writes. Their names are unique within a table."""
    stale: set[str] = set()
    for folder in {_table_folder(root + name) for name in names}:
        if _is_folder(system, log := f"{folder}/_spark_metadata"):
            added = _streamed_files(system, log)
            inside = (name for name in names if (root + name).startswith(f"{folder}/"))
            stale.update(name for name in inside if posixpath.basename(name) not in added)
    for folder in {name.rpartition("/")[0] for name in names if "-tid-" in name}:
        stale.update(f"{folder}/{name}" for name in _stale_in_databricks(system, root + folder))
    return [name for name in names if name not in stale]


def _streamed_files(system: fs.FileSystem, log: str) -> set[str]:
    """A stream's log has a file for each batch: a line with its version, then one of JSON for each file."""
    added: set[str] = set()
    with refusing("The log in _spark_metadata can't be read. Export the table's rows as Parquet"):
        for path in _files_under(system, [log]):
            if re.fullmatch(r"\d+(\.compact)?", posixpath.basename(path)):
                entries = map(json.loads, filter(None, _text(system, path).splitlines()[1:]))
                added.update(unquote(posixpath.basename(e["path"])) for e in entries if e["action"] == "add")
    return added


def _stale_in_databricks(system: fs.FileSystem, folder: str) -> set[str]:
    """A write leaves _started_ID, and once it is done _committed_ID, which lists the files it replaced."""
    names = {info.base_name for info in system.get_file_info(fs.FileSelector(folder))}
    stale: set[str] = set()
    with refusing("A _committed_ file can't be read. Export the table's rows as Parquet"):
        for name in names:
            state, _, write = name.removeprefix("_").partition("_")
            if state == "committed":
                stale.update(json.loads(_text(system, f"{folder}/{name}") or "{}").get("removed", ()))
            elif state == "started" and f"_committed_{write}" not in names:
                stale.update(part for part in names if f"-tid-{write}-" in part)
    return stale


def _text(system: fs.FileSystem, path: str) -> str:
    with system.open_input_file(path) as file:
        return file.read().decode()
