"""Growing one tree. `grower` is the algorithm, and `sharing` divides its heavy steps among threads."""
