import pytest


@pytest.fixture(scope="session")
def postgres():
    from tests.replay.postgres import temporary_postgres

    with temporary_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """The URL of an empty results database, of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/results.db"
    return request.getfixturevalue("postgres").empty_database()


@pytest.fixture(scope="session")
def shared_registry(tmp_path_factory):
    """One for all tests, as creating MLflow's tables takes seconds."""
    from tests.replay.registries import Registry

    folder = tmp_path_factory.mktemp("registry")
    registry = Registry(f"sqlite:///{folder}/mlflow.db", folder)
    registry.client.create_experiment("boostgate-replay", str(folder / "artifacts"))
    return registry


@pytest.fixture
def registry(shared_registry, tmp_path, monkeypatch):
    """The gate's defaults lead to this registry, and to a new results database in the working folder."""
    import mlflow

    monkeypatch.chdir(tmp_path)
    for name in ("BOOSTGATE_DB", "MLFLOW_REGISTRY_URI", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME"):
        monkeypatch.delenv(name, raising=False)
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_registry.uri)
    return shared_registry
