"""The compiled loops, and the pool that runs them over shards."""
