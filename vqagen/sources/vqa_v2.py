"""VQA v2 in its official files, which are downloaded if no folder is given."""

from typing import NamedTuple

from vqagen.core.errors import InputError, first_line
from vqagen.core.paths import cache_folder
from vqagen.sources.base import Download
from vqagen.sources.vqa_layout import COCO_CREDIT, VQALayout

LABELS_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/"
PHOTOS_URL = "http://images.cocodataset.org/zips/"
LABEL_ARCHIVE_BYTES = 15_000_000


class OfficialSplit(NamedTuple):
    coco_name: str
    photos: int
    questions: int
    photo_bytes: int


OFFICIAL = {
    "train": OfficialSplit("train2014", 82_783, 443_757, 13_500_000_000),
    "val": OfficialSplit("val2014", 40_504, 214_354, 6_600_000_000),
    "test": OfficialSplit("test2015", 81_434, 447_793, 13_000_000_000),
}


def v2_file_names(split: str) -> dict[str, list[str]]:
    name, part = OFFICIAL[split].coco_name, split.capitalize()
    names = {"questions": [f"v2_OpenEnded_mscoco_{name}_questions.json", f"v2_Questions_{part}_mscoco.zip"]}
    if split != "test":
        names["annotations"] = [f"v2_mscoco_{name}_annotations.json", f"v2_Annotations_{part}_mscoco.zip"]
    return names


class VQAv2(VQALayout):
    name = "vqa_v2"
    credit = (
        "Questions and answers: VQA v2.0 (Goyal et al., 2017, visualqa.org), written by its crowd workers, CC BY 4.0. "
        + COCO_CREDIT
    )

    def file_names(self, split: str) -> dict[str, list[str]]:
        return v2_file_names(split)

    def open(self) -> None:
        self._cache = cache_folder() / self.name
        if self.request.data is not None:
            super().open()
        elif missing := self._missing_archives():
            counts = {split: (OFFICIAL[split].photos, OFFICIAL[split].questions) for split in self.splits}
            self.pending_download = Download(sum(missing.values()), str(self._cache), counts)
        else:
            self.locate(str(self._cache), required=True)

    def _missing_archives(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for split in self.splits:
            sizes |= {LABELS_URL + archive: LABEL_ARCHIVE_BYTES for _, archive in v2_file_names(split).values()}
            if self.request.needs_photos and not self.request.settings.images:
                sizes[f"{PHOTOS_URL}{OFFICIAL[split].coco_name}.zip"] = OFFICIAL[split].photo_bytes
        return {url: size for url, size in sizes.items() if not (self._cache / url.rpartition("/")[2]).exists()}

    def download(self) -> None:
        from vqagen.core.download import download

        for url in self._missing_archives():
            try:
                # No digests are published; each member's CRC is checked as it is read.
                download(url, self._cache / url.rpartition("/")[2])
            except OSError as error:
                raise InputError(
                    f"Could not download {url} ({first_line(error)}). Run the command again to go on from there, or "
                    "fetch it yourself and use --data."
                ) from error
        self.pending_download = None
        self.locate(str(self._cache), required=True)
