"""Decoding, corrupting and stylising photos."""
