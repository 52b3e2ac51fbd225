"""The families of shifts. `family.py` says what a family is, and `registry.py` lists them."""
