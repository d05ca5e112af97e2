import pytest

import boostgate as bg
from tests.derived.orders import make_orders


@pytest.fixture(scope="session")
def orders():
    return make_orders(3000)


@pytest.fixture(scope="session")
def later():
    return make_orders(400, seed=1)


@pytest.fixture(scope="session")
def model(orders):
    fitted = bg.train(bg.Dataset(orders, "y"), n_rounds=40, booster=bg.GBTree(learning_rate=0.25))
    kinds = {(part.kind, len(part.columns)) for part in fitted.core.derived}
    assert kinds == {
        ("date part", 1),
        ("level table", 1),
        ("level table", 2),
        ("presence", 1),
        ("word scores", 1),
    }
    return fitted
