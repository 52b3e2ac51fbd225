"""Slips of a typist, which leave it plain what was meant. They need no guard."""
