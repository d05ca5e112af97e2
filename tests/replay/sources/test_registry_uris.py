"""A "models:/" URI names the version that it names in MLflow."""

import mlflow
import pytest
from mlflow.store.artifact.utils.models import get_model_name_and_version

import boostgate as bg
from boostgate.replay.sources.registry import pin_uri


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    client = mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db")
    client.create_registered_model("m")
    for _ in range(3):
        client.create_model_version("m", str(folder))
    with pytest.warns(FutureWarning):
        client.transition_model_version_stage("m", "2", "Production")
    for alias in ("1", "Production", "champion"):
        client.set_registered_model_alias("m", alias, "3")
    return client


@pytest.fixture(autouse=True)
def in_that_registry(client, monkeypatch):
    monkeypatch.setattr(mlflow, "get_tracking_uri", lambda: client.tracking_uri)
    monkeypatch.setattr(mlflow, "get_registry_uri", lambda: client.tracking_uri)
    monkeypatch.setattr("boostgate.replay.sources.registry.tracking_client", lambda: client)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("suffix", ["/1", "@1", "/Production", "/production", "@Production", "@champion"])
def test_a_uri_names_mlflows_version(client, suffix):
    _, expected = get_model_name_and_version(client, f"models:/m{suffix}")
    assert pin_uri(f"models:/m{suffix}").version == str(expected)


@pytest.mark.parametrize("suffix", ["champion", "v1", "Staging"])
def test_what_mlflow_would_not_find_is_refused(suffix):
    with pytest.raises(bg.ParameterError, match=f"stage.*models:/m@{suffix}"):
        pin_uri(f"models:/m/{suffix}")


def test_a_logged_models_id_is_left_to_mlflow():
    assert pin_uri("models:/m-0123abcd") is None
