"""What tells one generation of the built-in rewriters from another."""

from functools import cache

from vqagen.core.hashing import digest, file_digest
from vqagen.shifts.persona.definitions import built_in_personas
from vqagen.shifts.persona.embedded_model import BASE, adapter_path

REWRITERS_FINGERPRINT = "the rewriters"
# Raise this when a prompt changes, or the way that candidates are written or chosen.
_METHOD = 3


@cache
def rewriters_digest() -> str:
    return digest(_METHOD, built_in_personas(), BASE, file_digest(adapter_path()))
