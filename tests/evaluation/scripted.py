import boostgate as bg


class Scripted(bg.Metric):
    """A metric that gives the listed values, one a call."""

    expected_prediction_kind = bg.PredictionKind.VALUE

    def __init__(self, values, higher_is_better=False, name="scripted"):
        self.values, self.higher_is_better, self.name = values, higher_is_better, name
        self.n_calls = 0

    def compute(self, predictions, targets, weights=None, groups=None):
        self.n_calls += 1
        return self.values[self.n_calls - 1]
