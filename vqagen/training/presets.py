"""The settings that the MANGO paper used for each benchmark: its Table 11, and the rates of its Appendix C."""

from typing import Any, NamedTuple

from vqagen.core.errors import unknown


class _Row(NamedTuple):
    steps: int
    image_mask: float
    text_mask: float
    generator_learning_rate: float
    kl: bool
    """The table calls beta the weight of the KL term. Read as in the paper's formula, 0 would switch MANGO off."""
    retrain_every: int
    retrain_learning_rate: float


_BASE = {
    "vqa_rephrasings": _Row(4000, 0.15, 0.15, 1e-5, True, 400, 1e-4),
    "vqa_lol": _Row(4000, 0.15, 0.45, 1e-5, True, 400, 1e-4),
    "vqa_introspect": _Row(2000, 0, 0.15, 1e-5, True, 400, 1e-4),
    "gqa": _Row(4000, 0.15, 0.15, 1e-5, True, 800, 1e-4),
    "vqa_cp_v2": _Row(3000, 0.15, 0.6, 1e-5, False, 400, 1e-4),
    "gqa_ood": _Row(4000, 0.15, 0.15, 1e-5, True, 800, 1e-4),
    "iv_vqa": _Row(4000, 0.15, 0.45, 1e-5, True, 400, 1e-4),
    "cv_vqa": _Row(4000, 0.15, 0.45, 1e-5, True, 400, 1e-4),
    "vqa_v2": _Row(6000, 0.15, 0.45, 1e-5, True, 400, 1e-4),
}
_LARGE = {
    "vqa_rephrasings": _Row(3000, 0.15, 0.3, 5e-6, True, 400, 5e-5),
    "vqa_lol": _Row(4000, 0, 0.45, 5e-6, True, 400, 5e-5),
    "vqa_introspect": _Row(3000, 0, 0.45, 5e-6, True, 400, 5e-5),
    "gqa": _Row(4000, 0.15, 0.15, 1e-5, True, 800, 1e-4),
    "vqa_cp_v2": _Row(3000, 0.15, 0.6, 1e-6, False, 400, 1e-5),
    "gqa_ood": _Row(2000, 0.15, 0.15, 1e-5, True, 800, 1e-4),
    "iv_vqa": _Row(3000, 0.15, 0.15, 5e-6, True, 400, 5e-5),
    "cv_vqa": _Row(3000, 0.15, 0.15, 5e-6, True, 400, 5e-5),
    "vqa_v2": _Row(5000, 0.15, 0.45, 1e-5, True, 400, 1e-4),
}
_EVERY_ROW = {"method": "mango", "generator_every": 20}
_PRESETS = {
    **{name: row._asdict() | {"learning_rate": 8e-5, "accumulation": 5} for name, row in _BASE.items()},
    **{f"{name}_large": row._asdict() | {"learning_rate": 5e-5, "accumulation": 8} for name, row in _LARGE.items()},
}


def preset_values(name: str) -> dict[str, Any]:
    if name not in _PRESETS:
        raise unknown("preset", name, _PRESETS)
    return _EVERY_ROW | _PRESETS[name]
