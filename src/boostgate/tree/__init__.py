"""The histogram tree learner, its forest and its predictor."""
