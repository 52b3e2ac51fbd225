"""Training robust VQA models. docs/training.md describes the models, methods and experiments."""
