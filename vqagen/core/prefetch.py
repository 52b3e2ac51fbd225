"""Reading ahead on another thread."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def one_ahead(items: Iterable[T]) -> Iterator[T]:
    """The next item is made while the caller works on this one."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(list, islice(remaining, 1))
        while made := upcoming.result():
            upcoming = thread.submit(list, islice(remaining, 1))
            yield from made
