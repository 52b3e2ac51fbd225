"""How a question is put to a model, and what its reply earns.

Exported lmms-eval tasks carry a copy of this package. So it imports only the standard library, and itself relatively.
"""
