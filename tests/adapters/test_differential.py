import pytest

from tests.adapters.differential import outcomes


@pytest.mark.parametrize("seed", range(40))
def test_every_route_predicts_as_the_source_or_is_refused(seed, tmp_path):
    found = outcomes(seed, tmp_path)
    assert set(found.values()) <= {"same", "refused"}, found
    assert [found[route] for route in ("by_file", "by_row", "by_onnx")] == ["same"] * 3
