"""Sessions, endpoints, batches and workers."""
