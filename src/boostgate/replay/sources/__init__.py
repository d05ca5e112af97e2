"""What a model is, and running it apart from the gate."""
