"""Work in three steps, so that a GPU worker does only the middle one."""

from abc import ABC, abstractmethod
from typing import Any


class Steps(ABC):
    """Sent to a worker for each step, so it holds only what says which work it is."""

    name: str
    uses_device: bool

    @abstractmethod
    def prepare(self) -> Any: ...

    @abstractmethod
    def run(self, prepared: Any) -> Any: ...

    @abstractmethod
    def finish(self, result: Any) -> Any: ...

    def all_at_once(self) -> Any:
        return self.finish(self.run(self.prepare()))
