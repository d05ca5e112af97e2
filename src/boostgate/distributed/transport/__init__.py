"""How calls reach the workers, and answers come back. It knows nothing of trees."""
