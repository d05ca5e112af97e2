"""The Python examples of each page run, top to bottom, in an empty folder.

A fragment that can't run as it stands has the line `<!-- not run -->` just above its fence.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from boostgate.sklearn import BoostgateClassifier
from boostgate.support.parameters import OUR_NAME

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Dask's workers would import a script, and so run its earlier examples again, all at once on the same files.
AS_IN_A_NOTEBOOK = "exec(compile(open('example.py', 'rb').read(), 'example.py', 'exec'))"


def script_of(page):
    """The examples at their own line numbers, so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    return script


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text(script_of(page), encoding="utf-8")
    stores = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "BOOSTGATE_DB")
    environment = {name: value for name, value in os.environ.items() if name not in stores}
    result = subprocess.run(
        [sys.executable, "-c", AS_IN_A_NOTEBOOK],
        cwd=tmp_path,
        env=environment | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_table_of_parameters_agrees_with_the_errors():
    section = (
        (ROOT / "docs/migrating.md").read_text(encoding="utf-8").split("## Parameters")[1].split("##")[0]
    )
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]
    assert len(rows) > 20
    for row in rows:
        (ours,), estimators, *peers = (re.findall(r"`(\w+)`", cell) for cell in row)
        assert set(estimators) <= set(BoostgateClassifier().get_params())
        assert {OUR_NAME.get(name, name) for names in peers for name in names} == {ours}
