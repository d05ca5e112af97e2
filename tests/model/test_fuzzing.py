import pytest

from tests.model.fuzzing import SEEDS, fuzz


@pytest.mark.filterwarnings("ignore:This XGBoost model doesn't record")
@pytest.mark.parametrize("path", SEEDS, ids=lambda path: path.name)
def test_a_mutated_file_is_refused_or_works(path):
    outcomes = fuzz(path, range(250))
    assert outcomes["loaded"] > 0
    assert outcomes["refused"] > 0
