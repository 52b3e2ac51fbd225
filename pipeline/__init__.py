"""Built-in recipes, installed as `vqagen.recipes`."""
