"""Rewriting questions. Nothing here is ever given an answer."""
