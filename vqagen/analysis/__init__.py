"""Measuring how far a dataset has shifted. docs/analysis.md describes the measures."""
