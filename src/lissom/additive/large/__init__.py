"""Additive models on files, lazy frames and Dask collections. See docs/large_data.md."""
