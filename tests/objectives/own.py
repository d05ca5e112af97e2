"""Objectives as a user would write them."""

import numpy as np

import boostgate as bg


class OwnSquared(bg.Objective):
    n_outputs = 1
    task_kind = bg.TaskKind.REGRESSION
    target_schema = bg.TargetSchema.PER_ROW
    default_metric = "rmse"

    def compute_gradients(self, margins, targets):
        return margins - targets, 1.0

    def transform_prediction(self, raw):
        return bg.Predictions(bg.PredictionKind.VALUE, raw.output)


class OwnLogistic(bg.Objective):
    n_outputs = 1
    task_kind = bg.TaskKind.BINARY_CLASSIFICATION
    target_schema = bg.TargetSchema.PER_ROW
    default_metric = "logloss"

    def compute_gradients(self, margins, targets):
        p = 1 / (1 + np.exp(-margins))
        return p - targets, p * (1 - p)

    def transform_prediction(self, raw):
        return bg.Predictions(bg.PredictionKind.PROBABILITY, 1 / (1 + np.exp(-raw.output)))
