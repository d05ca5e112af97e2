"""Judging a policy from the log of another."""
