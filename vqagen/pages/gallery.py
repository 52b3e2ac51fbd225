"""The pictures of a report. Each is stored once, and all share one budget, so none is more degraded than another."""

import base64
import io
from typing import NamedTuple

from vqagen.core.codec import open_image

_TRIED_FIRST, _BYTES_AROUND = 24, 50


class _Grade(NamedTuple):
    side: int
    quality: int


_GRADES = [
    _Grade(1600, 80),
    _Grade(1280, 65),
    _Grade(960, 55),
    _Grade(640, 65),
    _Grade(640, 50),
    _Grade(640, 35),
    _Grade(560, 30),
    _Grade(480, 25),
    _Grade(360, 20),
    _Grade(200, 10),
]
_THUMBNAIL_SIDE = 400


class Gallery:
    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._large: set[int] = set()
        self._unused: dict[int, bytes] = {}

    def add(self, image_file: bytes, is_large: bool = True) -> int:
        number = self._numbers.setdefault(image_file, len(self._numbers))
        if is_large:
            self._large.add(number)
        return number

    def compress(self, room: int) -> None:
        """At the best grade that fits so many bytes of a page. A few pictures tell which are not worth trying."""
        files = list(self._numbers)
        budget = room * 3 // 4 - _BYTES_AROUND * len(files)  # Base64 takes four bytes for three.
        some = files[:: max(1, len(files) // _TRIED_FIRST)]
        for grade in _GRADES:
            size_of_some = sum(len(self._compressed(file, grade)) for file in some)
            if size_of_some * len(files) <= 0.97 * budget * len(some) or grade == _GRADES[-1]:
                self._unused = {self._numbers[file]: self._compressed(file, grade) for file in files}
                if sum(map(len, self._unused.values())) <= budget:
                    return

    def _compressed(self, image_file: bytes, grade: _Grade) -> bytes:
        side = grade.side if self._numbers[image_file] in self._large else min(grade.side, _THUMBNAIL_SIDE)
        image = open_image(image_file)
        image.thumbnail((side, side))
        image.save(file := io.BytesIO(), "WEBP", quality=grade.quality, method=2)
        return file.getvalue()

    def take(self, number: int) -> str | None:
        """A data URL, the first time. The page's script copies it to the picture's other places."""
        content = self._unused.pop(number, None)
        return f"data:image/webp;base64,{base64.b64encode(content).decode()}" if content else None
