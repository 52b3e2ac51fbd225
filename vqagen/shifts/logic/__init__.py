"""Negations, conjunctions and disjunctions of yes/no questions, after VQA-LOL (Gokhale et al., 2020)."""
