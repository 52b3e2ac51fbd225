"""Asking models for answers, and scoring them. docs/scoring.md describes both."""
