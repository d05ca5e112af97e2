"""The steps of a run: plan, replay, save the scores, and make the verdict known."""
