"""Gathering what a build needs, so that all that is missing can be named at once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from vqagen.core import plugins
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.user_code import code_digests
from vqagen.models.hub import ModelRef, find_model


class Needs:
    def __init__(self, earlier_revisions: Mapping[tuple[str, str], str]) -> None:
        """A resumed build keeps the revisions that it began with. They are given by role and name."""
        self._earlier_revisions = earlier_revisions
        self._problems: list[str] = []
        self.models: dict[str, ModelRef] = {}
        """By role, which is a model's key in the manifest."""
        self.digests: dict[str, str] = {}
        """Of whatever decides the rows, by a name that reads in "... changed". A rerun must find the same."""
        self.warnings: list[str] = []

    @contextmanager
    def needing(self, what: str, fix: str) -> Iterator[None]:
        """Notes an InputError, with the way to do without `what`, and goes on."""
        try:
            yield
        except InputError as problem:
            self._problems.append(f"- {what}: {problem} Or use {fix}.")

    def model(self, role: str, spec: str, fix: str) -> None:
        with self.needing(role, fix):
            self.models[role] = find_model(spec, self._earlier_revisions.get((role, spec)))
            self.digests[f"the model {role}"] = self.models[role].revision

    def plugin(self, group: str, name: str) -> None:
        plugins.load(group, name)
        self.digests[f"the package behind {name}"] = plugins.provider(group, name)
        self.digests[f"the code behind {name}"] = digest(code_digests(plugins.registered(group)[name].value))

    def require_all(self) -> None:
        if self._problems:
            raise InputError("\n".join(["The chosen shifts need what is not available:", *self._problems]))
