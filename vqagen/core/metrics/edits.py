"""The shifts that edit a photo, and what IV-VQA and CV-VQA call a flip."""

from vqagen.core.metrics.accuracy import normalized

UNRELATED, COUNTED, BACKGROUND = "remove_unrelated", "remove_counted", "remove_background"
REMOVAL_SHIFTS = (UNRELATED, COUNTED, BACKGROUND)


def is_flip(before: str | None, after: str | None, counted: bool) -> bool:
    """Of the predictions for a photo and its edit. A missing one is a flip, so that leaving it out cannot help.

    If a counted object went, the prediction must fall by one. As in CV-VQA's scorer, one that is no number is no flip.
    """
    if before is None or after is None:
        return True
    if counted:
        return not is_no_number(after) and normalized(before) != str(int(normalized(after)) + 1)
    return normalized(before) != normalized(after)


def is_no_number(prediction: str | None) -> bool:
    return prediction is not None and not normalized(prediction).isdecimal()
