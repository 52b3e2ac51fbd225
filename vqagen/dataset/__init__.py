"""The output format, and all that reads it. docs/output.md describes it."""
