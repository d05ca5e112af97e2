"""The demo's stories: a classifier on real data, and a meal planner on synthetic households."""
