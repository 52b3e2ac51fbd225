"""The build: plan, shift, mix. The only package that knows Dask. It names no family of shifts."""
