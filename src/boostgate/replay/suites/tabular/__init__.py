"""The suite for regression, classification, quantiles and ranking."""
