"""Which groups of questions go to test, after VQA-CP (Agrawal et al., 2018). A group is never divided."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from vqagen.core.hashing import derive_seed
from vqagen.core.metrics.priors import Group
from vqagen.core.text import words

_TEST_SHARE = 1 / 3


def groups_for_test(group_of_each_question: Iterable[Group], seed: int) -> set[Group]:
    """Takes groups in a seeded order. For each, train keeps a group of its type, and one with each word of its answer.

    So the test asks nothing that a model has had no chance to learn, where the source allows.
    """
    sizes = Counter(group_of_each_question)
    order = sorted(sizes, key=lambda group: derive_seed(seed, *group))
    room = _TEST_SHARE * sizes.total()
    by_type, by_word = defaultdict(list), defaultdict(list)
    # The largest group that has something teaches it best.
    for group in sorted(order, key=sizes.__getitem__, reverse=True):
        by_type[group.kind].append(group)
        for word in words(group.answer):
            by_word[word].append(group)
    tested: set[Group] = set()
    trained: set[Group] = set()

    def teacher_among(alike: list[Group], group: Group) -> Group | None:
        return next((other for other in alike if other != group and other not in tested), None)

    for group in order:
        teacher = teacher_among(by_type[group.kind], group)
        if group in trained or teacher is None or (tested and sizes[group] > room):
            continue
        tested.add(group)
        room -= sizes[group]
        trained.add(teacher)
        trained.update(filter(None, (teacher_among(by_word[word], group) for word in words(group.answer))))
    return tested
