"""Talking to an OpenAI-compatible endpoint.

Every request is made by the build's own process, never by a worker. So limits and the budget hold for the whole
cluster, and the key goes nowhere but the endpoint.
"""
