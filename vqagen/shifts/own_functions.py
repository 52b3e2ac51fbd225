"""The functions behind users' own shifts: those given as FILE.py:FUNCTION, and those that packages register."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from vqagen.core import plugins
from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import digest
from vqagen.core.shift_words import users_functions
from vqagen.core.user_code import code_digests, python_object
from vqagen.shifts.needs import Needs

_GROUPS = {"image": plugins.IMAGE_SHIFTS, "question": plugins.QUESTION_SHIFTS}
_ARGUMENTS = {"image": "pixels, severity, rng", "question": "question, rng"}


class OwnFunctions:
    def __init__(self, side: Literal["image", "question"], words: Iterable[str]) -> None:
        self._side, self._specs = side, users_functions(words)
        self._loaded: dict[str, Callable[..., Any]] = {}

    def find(self, needs: Needs, names: Iterable[str]) -> None:
        for name in names:
            if name in self._specs:
                self._function(name)
                needs.digests[f"the code behind the {self._side} shift {name}"] = digest(
                    code_digests(self._specs[name])
                )
            else:
                needs.plugin(_GROUPS[self._side], name)

    def call(self, name: str, *arguments: Any) -> Any:
        function = self._function(name)
        try:
            return function(*arguments)
        except Exception as error:
            if name not in self._specs:
                raise
            raise InputError(
                f"The {self._side} shift {name}({_ARGUMENTS[self._side]}) raised "
                f"{type(error).__name__}: {first_line(error)}"
            ) from error

    def _function(self, name: str) -> Callable[..., Any]:
        if name not in self._loaded:
            spec = self._specs.get(name)
            self._loaded[name] = python_object(spec) if spec else plugins.load(_GROUPS[self._side], name)
        return self._loaded[name]
