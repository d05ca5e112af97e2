"""The one training loop, for every booster."""
