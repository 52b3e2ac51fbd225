"""Shifts of a photo's place, shape and resolution. None crops it."""
