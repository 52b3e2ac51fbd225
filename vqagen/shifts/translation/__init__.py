"""The `translation` family: round trips through another language."""
