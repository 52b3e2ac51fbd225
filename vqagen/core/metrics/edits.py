"""The shifts that edit a photo, and how a count should follow an edit."""

from vqagen.core.metrics.accuracy import normalized

UNRELATED, COUNTED, BACKGROUND = "remove_unrelated", "remove_counted", "remove_background"
REMOVAL_SHIFTS = (UNRELATED, COUNTED, BACKGROUND)


def falls_by_one(before: str | None, after: str | None) -> bool:
    """Of the predictions for a photo, and for it with one counted object less."""
    if before is None or after is None or is_no_number(after):
        return False
    return normalized(before) == str(int(normalized(after)) + 1)


def is_no_number(prediction: str | None) -> bool:
    return prediction is not None and not normalized(prediction).isdecimal()
