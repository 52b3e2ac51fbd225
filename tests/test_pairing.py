from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from vqagen.core.records import UNSHIFTED, Shift
from vqagen.shifts.selection import Selection
from vqagen.stages.pairing import pair_shifts


def selection(images, questions):
    return Selection(
        [Shift(f"i{n}", "corruption") for n in range(images)], [Shift(f"q{n}", "persona") for n in range(questions)]
    )


def is_even(shifts, expected):
    counts = Counter(shift.name for shift in shifts)
    return counts.keys() == set(expected) and max(counts.values()) - min(counts.values()) <= 1


@given(st.integers(1, 19), st.integers(1, 19), st.integers(0, 99), st.data())
def test_every_shift_is_used_evenly_and_rejects_never(images, questions, seed, data):
    chosen = selection(images, questions)
    accepted = data.draw(st.sets(st.sampled_from([shift.name for shift in chosen.questions])))
    pairs = pair_shifts(chosen, accepted, seed, "42")
    assert len(pairs) == max(images, questions)
    assert is_even([image for image, _ in pairs], [shift.name for shift in chosen.images])
    assert is_even([question for _, question in pairs], accepted or [UNSHIFTED.name])


def test_pairings_are_uniform_over_questions_and_change_with_the_seed():
    chosen, accepted = selection(4, 4), {"q0", "q1", "q2", "q3"}
    counts = Counter(pair for number in range(2000) for pair in pair_shifts(chosen, accepted, 0, str(number)))
    assert len(counts) == 16 and all(420 < count < 580 for count in counts.values())
    assert len({tuple(pair_shifts(chosen, accepted, seed, "1")) for seed in range(10)}) > 5
