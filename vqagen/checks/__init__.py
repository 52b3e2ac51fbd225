"""Deciding whether a rewrite still asks the original question, and whether an image shift may change its answer."""
