"""The `persona` family: a question as another speaker would ask it."""
