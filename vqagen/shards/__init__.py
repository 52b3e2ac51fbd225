"""The output format: write, load and verify. docs/output.md describes it."""
