"""The build: plan, then images and questions, then mix. The only package that knows Dask."""
