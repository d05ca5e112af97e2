"""The linear booster."""
