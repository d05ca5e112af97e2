"""All that is particular to a kind of task: what a model sees, and how its outputs are scored."""
