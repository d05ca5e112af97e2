"""Trees on Dask workers. Each worker keeps a shard of the rows, and one of them also takes the decisions."""
