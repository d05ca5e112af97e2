"""What reviewers ask beyond a model's score: cost, changed decisions, speed, size, gaps and real gains."""
