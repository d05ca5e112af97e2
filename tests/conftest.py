import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

SLOW = ("tests/test_docs.py", "tests/demo", "tests/distributed", "tests/replay/end_to_end")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, which is not part of the project."""
    folder = Path(os.environ.get("BOOSTGATE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no folder of real datasets; set BOOSTGATE_DATA")
    return folder


@pytest.fixture(scope="module", autouse=True)
def _own_environment():
    """MLflow's setters also write environment variables, which the processes of later tests would inherit."""
    with mock.patch.dict(os.environ):
        yield


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids: archives hold the time, and parallel workers must collect the same ids."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """Slow files go first, so that parallel workers end together."""
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW))
