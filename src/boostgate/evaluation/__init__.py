"""Scoring eval sets round by round, and deciding when to stop. Nothing here sees a model."""
