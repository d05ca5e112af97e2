"""Paired, cluster-aware evidence from saved scores, in memory that follows the clusters and not the rows."""
