"""What the stages need from a source dataset."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from vqagen.records import Location, Photo, Skipped


class Download(NamedTuple):
    """Files that a source still has to fetch, and the published size of the chosen splits."""

    bytes: int
    folder: str
    photos_and_questions: dict[str, tuple[int, int]]


class Source(ABC):
    name: ClassVar[str]
    known_splits: ClassVar[tuple[str, ...]]
    credit: ClassVar[str]
    splits: list[str]
    pending_download: Download | None = None

    @abstractmethod
    def __init__(self, data: str | None, splits: list[str]) -> None:
        """Find the files without reading them. No `splits` means every labelled split that is present."""

    def download(self) -> None:
        """Fetch what `pending_download` describes."""
        raise NotImplementedError(f"{self.name} has nothing to download")

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """A digest of each file of questions or labels, wherever and however it is stored."""

    @abstractmethod
    def photo_files(self, split: str) -> dict[str, Location]:
        """The photos that are present, by file name."""

    @abstractmethod
    def read(self, split: str) -> tuple[list[Photo], list[Skipped]]:
        """Photos in order of id, each with its questions in order of id; and the unusable records."""
