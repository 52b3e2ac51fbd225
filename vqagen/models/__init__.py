"""Finding, loading and asking models, on this machine or at an endpoint."""
