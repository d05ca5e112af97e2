import json
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import boostgate as bg
from boostgate.importers import open_model
from boostgate.model import storage
from tests.model.samples import Doubled, mixed_frame

FIXTURES = Path(__file__).parent / "fixtures"
TREES = (FIXTURES / "v1_trees.bgm").read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bgm"


@pytest.mark.parametrize("name", ["v1_trees.bgm", "v1_linear.bgm", "v1_imported.bgm"])
def test_files_of_version_1_open_for_ever(name):
    expected = json.loads((FIXTURES / "v1_expected.json").read_text())
    model = bg.load(FIXTURES / name)
    np.testing.assert_allclose([model.predict_row(row) for row in expected["rows"]], expected[name], 1e-12)


def test_every_cut_and_every_altered_byte_is_noticed(path):
    for at in range(0, len(TREES), 23):
        path.write_bytes(TREES[:at])
        with pytest.raises(bg.ModelFileError, match=r"model\.bgm.*(truncated|empty)"):
            bg.load(path)
        path.write_bytes(TREES[:at] + bytes([TREES[at] ^ 1]) + TREES[at + 1 :])
        with pytest.raises(bg.ModelFileError, match=r"altered|not a boostgate|truncated|newer"):
            bg.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    path.write_bytes(TREES[:8] + struct.pack("<I", storage.VERSION + 1) + TREES[12:])
    with pytest.raises(bg.ModelFileError, match=r"version \d is newer.*Upgrade"):
        bg.load(path)


@pytest.mark.parametrize(
    ("array", "at", "value", "fault"),
    [
        ("features", 0, 4, "unknown feature"),
        ("features", 0, -1, "leaf has children|no such split"),
        ("left", 0, 0, "before its parent"),
        ("right", 0, 10**6, "outside its tree"),
        ("left", 0, 2, "no parent, or several"),
        ("tree_outputs", 0, 3, "no known output"),
        ("tree_starts", 1, 0, "no nodes"),
        ("round_starts", 1, -(2**63), "does not rise"),
        ("category_starts", -1, 10**9, "does not rise"),
        ("thresholds", 0, np.nan, "not a number"),
        ("values", -1, np.inf, "not finite"),
        ("covers", 0, -1, "cover"),
        ("flags", 0, 128, "unknown flags"),
        ("base_margin", 0, np.nan, "base margin"),
    ],
)
def test_a_right_checksum_does_not_excuse_a_wrong_index(path, array, at, value, fault):
    header, arrays = storage.unpack(TREES)
    arrays[array] = arrays[array].copy()
    arrays[array][at] = value
    path.write_bytes(storage.pack(header, arrays))
    with pytest.raises(bg.ModelFileError, match=fault):
        bg.load(path)


def test_settings_may_be_added_and_absent(path):
    header, arrays = storage.unpack(TREES)
    header["booster"]["settings"] = {"max_leaves": 9, "a_later_setting": 1}
    path.write_bytes(storage.pack(header | {"a_later_key": 1}, arrays))
    assert bg.load(path).booster == bg.GBTree(max_leaves=9)


def test_a_custom_objective_must_be_passed_in(path):
    bg.train(bg.Dataset(*mixed_frame()), Doubled(), n_rounds=1).save(path)
    assert b"tests.model" not in path.read_bytes()
    with pytest.raises(bg.ModelFileError, match=r"'Doubled'.*objective="):
        bg.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x80\x04junk", "a pickle"),
        (b"a,b\n1,2\n", "not a model file"),
        (b'[{"nodeid": 0}]', "a dump is not enough"),
        (b"binf\0\0\0", "old binary format"),
        (b"[" * 100_000, "damaged"),
        (b"{i\x01a" + b"[" * 100, "nested more than 32 deep"),
        (b"{i\x01a[$Z#L" + b"\x7f" * 8, "typed array is malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(path, content, message):
    path.write_bytes(content)
    with pytest.raises(bg.ModelFileError, match=message):
        open_model(path)


def test_an_absent_file(path):
    with pytest.raises(bg.ModelFileError, match="No such file"):
        bg.load(path)


@pytest.mark.skipif(os.name != "posix", reason="uses resource limits")
@pytest.mark.parametrize("on_full_disk", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_in_mid_write_leaves_the_old_file(path, on_full_disk):
    path.write_bytes(b"the old model")
    code = f"""if True:
        import resource, signal, boostgate as bg
        model = bg.load({str(FIXTURES / "v1_trees.bgm")!r})
        signal.signal(signal.SIGXFSZ, signal.{on_full_disk})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        model.save("model.bgm")
    """
    result = subprocess.run([sys.executable, "-c", code], cwd=path.parent, capture_output=True, text=True)
    assert path.read_bytes() == b"the old model"
    if on_full_disk == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "File too large" in result.stderr
        assert list(path.parent.iterdir()) == [path]
