"""The suite for regression, classification, quantiles, ranking and survival."""
