"""From saved scores to a verdict, in memory that follows the clusters and not the rows."""
