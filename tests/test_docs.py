"""The Python examples of each page run, top to bottom, in an empty folder.

In the README and the guides the shell commands run too, and a TOML block that begins with `# NAME` is saved
as that file. A block of commands must succeed, unless it ends with `# exits with N`.
A fragment that can't run as it stands has the line `<!-- not run -->` just above its fence.
"""

import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from boostgate.peers import OUR_NAME

ROOT = Path(__file__).parent.parent
MODULES = [
    "callbacks",
    "metrics",
    "objectives",
    "dask",
    "mlflow",
    "onnx",
    "plot",
    "replay",
    "shap",
    "sklearn",
]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Dask's workers would import a script, and so run its earlier examples again, all at once on the same files.
AS_IN_A_NOTEBOOK = "exec(compile(open('example.py', 'rb').read(), 'example.py', 'exec'))"
# What a page says that its commands print.
PRINTED = {
    "README.md": ["Result: PASS"],
    "weekly.md": [
        "Result: PASS",
        "both holdouts",
        "is now v2",
        "since 2025-03-10",
        "is now v1",
        "is mended",
    ],
    "gating.md": ["Result: FAIL", "coinsurance > 50", "Result: PASS"],
}


def as_python(language, code):
    if language == "sh":
        status = int(expected[1]) if (expected := re.search(r"# exits with (\d)$", code)) else 0
        return f"assert __import__('subprocess').call(['sh', '-e', '-c', {code!r}]) == {status}\n"
    if language == "toml":
        return f"__import__('pathlib').Path({code.split()[1]!r}).write_text({code!r})\n"
    return code


def script_of(page):
    """The examples at their own line numbers, so that a traceback points into the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if block[1] == "python" or page == README or page.parent.name == "guides":
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n"))
            script += as_python(*block.groups())
    return script


@pytest.fixture
def servers(tmp_path_factory, monkeypatch):
    """What a team has: an MLflow server, and a Postgres that holds both its registry and our results."""
    from tests.replay.end_to_end.test_server import mlflow_server
    from tests.replay.postgres import free_port, temporary_postgres

    monkeypatch.chdir(tmp_path_factory.mktemp("server"))
    with temporary_postgres() as postgres:
        url, port = postgres.url("postgres"), free_port()
        with mlflow_server(url.replace("postgresql:", "postgresql+psycopg:"), port):
            yield {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "BOOSTGATE_DB": url}


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, request):
    (tmp_path / "example.py").write_text(script_of(page), encoding="utf-8")
    stores = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "BOOSTGATE_DB")
    environment = {name: value for name, value in os.environ.items() if name not in stores}
    if page.name == "weekly.md":
        environment |= request.getfixturevalue("servers")
    programs = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    result = subprocess.run(
        [sys.executable, "-u", "-c", AS_IN_A_NOTEBOOK],
        cwd=tmp_path,
        env=environment | {"MPLBACKEND": "Agg", "PATH": programs},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    assert re.search(".*".join(PRINTED.get(page.name, [])), result.stdout, re.DOTALL), result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\((docs/[^)#]+)", README.read_text(encoding="utf-8")))
    assert linked >= {page.relative_to(ROOT).as_posix() for page in PAGES[1:] if page.parent.name != "api"}


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.parent.name == "api")
    paths = [path.rpartition(".") for path in re.findall(r"^::: (\S+)", text, re.MULTILINE)]
    assert {module for module, _, _ in paths} <= {"boostgate", *(f"boostgate.{name}" for name in MODULES)}
    listed = [getattr(importlib.import_module(module), name) for module, _, name in paths]
    for module in map(importlib.import_module, ["boostgate", *(f"boostgate.{name}" for name in MODULES)]):
        for name in module.__all__:
            assert getattr(module, name) in listed or inspect.ismodule(getattr(module, name)), name


def test_the_table_of_parameters_agrees_with_the_errors():
    section = (
        (ROOT / "docs/migrating.md").read_text(encoding="utf-8").split("## Parameters")[1].split("##")[0]
    )
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]
    assert len(rows) >= 10
    for row in rows:
        (ours,), *peers = (re.findall(r"`(\w+)`", cell) for cell in row)
        assert {OUR_NAME.get(name, name) for names in peers for name in names} == {ours}
