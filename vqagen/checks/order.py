"""The order of a rewrite's checks, in a build and in `check-rewrites` alike. The first fault found is its reason.

1. `text_fault`, which needs no model.
2. The guard.
3. The judge, which reads only what the guard has passed.

A build rewrites each text once, for all the questions that share it. So it asks `text_fault` again when it mixes,
with each question's own answer.
"""

from collections.abc import Awaitable, Callable

from vqagen.checks.judge import Judge
from vqagen.checks.leaks import leaks_answer
from vqagen.core.records import Verdict
from vqagen.core.text import rewrite_defect, tidy

Pairs = list[tuple[str, str]]
"""Each is an original and its rewrite."""
Check = Callable[[Pairs], Awaitable[list[Verdict]]]


def text_fault(original: str, rewrite: str, answer: str | None = None) -> str | None:
    if defect := rewrite_defect(original, tidy(rewrite)):
        return defect
    return "leaks_answer" if leaks_answer(original, rewrite, answer) else None


async def model_verdicts(pairs: Pairs, guard: Check | None, judge: Judge | None) -> list[Verdict]:
    """For pairs without a `text_fault`."""
    verdicts = await guard(pairs) if guard else [Verdict(True, 1.0, None)] * len(pairs)
    return await judge.review(pairs, verdicts) if judge else verdicts
