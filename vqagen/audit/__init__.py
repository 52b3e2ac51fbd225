"""`vqagen audit`: asking people or a model whether rows' labels still hold."""
