"""What a model's predictions are made of."""
