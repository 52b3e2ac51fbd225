"""The CPU time of each kind of work, on workers and on the driver.

The driver, with the scheduler in its process, has one core, so the ratio of the two is how many cores it can serve.
Its time is taken in builds that have the real ones' tasks, but tiny photos and models that take no time. Results then
come fast, as on a large cluster, and little of that time is waiting.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.generated import DISTINCT_SHARE, write_source
from benchmarks.measure import CORRUPTIONS_ONLY, cpu_seconds, pictures, questions, tiny_pictures
from benchmarks.stand_ins import timed_build, with_sleeping_families
from tests.llm_server import LLMServer
from vqagen.checks.screening import screen
from vqagen.core.codec import Pixels
from vqagen.sources import open_source

_QUESTIONS_A_PHOTO = 5.4
_REAL_PHOTOS, _TINY_PHOTOS, _TEXTS = 400, 10_000, 96
_SMALL = ["--recipe=small", "--workers=2"]
_STAND_IN_TEXTS = "--question-shifts=sleeping_persona,sleeping_translation"
_NO_GUARD = "--set=guard.enabled=false"


class _Rates(NamedTuple):
    """Seconds of workers' CPUs."""

    corruptions_a_photo: float
    styles_a_photo: float
    rewrites_a_text: float


def _source(folder: Path, photos: int, pixels: list[Pixels]) -> Path:
    write_source(folder, {"train": (photos, round(photos * _QUESTIONS_A_PHOTO))}, pixels)
    return folder


def _on_workers(data: str, folder: Path, environment: dict[str, str]) -> _Rates:
    source = _source(folder / "real", _REAL_PHOTOS, pictures(data, 40))

    def a_photo(*flags: str) -> float:
        return timed_build(source, folder, environment, *_SMALL, *flags).workers / _REAL_PHOTOS

    corruptions = a_photo(*CORRUPTIONS_ONLY)
    styles = a_photo("--image-shifts=style", "--question-shifts=none")
    around_styles = a_photo("--image-shifts=sleeping_style", "--question-shifts=none")
    print(f"A photo's corruptions: {corruptions:.3f} s. Styles: {styles:.3f} s, or {around_styles:.3f} s beside a GPU.")
    around_texts = a_photo("--image-shifts=none", _STAND_IN_TEXTS, _NO_GUARD) / (_QUESTIONS_A_PHOTO * DISTINCT_SHARE)
    texts = questions(data, _TEXTS)
    screen(*texts[:2])
    screening, _ = cpu_seconds(lambda: [screen(text, f"Please say: {text}") for text in texts])
    print(f"Beside a GPU, a text: {1000 * around_texts:.1f} ms, and each pair {1000 * screening / len(texts):.2f} ms.")
    flags = ["--split=train", f"--limit={_TEXTS}", "--image-shifts=none", "--workers=1", "--recipe=small"]
    asked = {
        q.text for photo in open_source("vqa_v2", data, ["train"]).read("train")[0][:_TEXTS] for q in photo.questions
    }
    rewrites = timed_build(Path(data).resolve(), folder, {}, *flags).workers / len(asked)
    print(f"A text's rewrites in the small recipe: {rewrites:.2f} s.", flush=True)
    return _Rates(corruptions, styles, rewrites)


def workers_and_driver(data: str) -> None:
    with TemporaryDirectory() as name, LLMServer() as endpoint:
        folder = Path(name)
        environment = with_sleeping_families(folder)
        rates = _on_workers(data, folder, environment)

        def driver_a_photo(photos: int, *flags: str) -> float:
            source = _source(folder / f"tiny-{photos}", photos, tiny_pictures(data))
            return timed_build(source, folder, environment, *_SMALL, *flags).driver / photos

        def report(label: str, workers: float, driver: float) -> None:
            print(
                f"{label}: the driver takes {1000 * driver:.2f} ms a photo, which allows {workers / driver:.0f} cores."
            )

        report("Corruptions only", rates.corruptions_a_photo, driver_a_photo(_TINY_PHOTOS, *CORRUPTIONS_ONLY))
        texts_a_photo = _QUESTIONS_A_PHOTO * DISTINCT_SHARE
        whole = rates.corruptions_a_photo + rates.styles_a_photo + texts_a_photo * rates.rewrites_a_text
        stand_ins = ["--image-shifts=corruption,sleeping_style", _STAND_IN_TEXTS, _NO_GUARD]
        report("The small recipe", whole, driver_a_photo(_TINY_PHOTOS // 4, *stand_ins))
        asking = ["--image-shifts=none", "--question-shifts=persona", f"--llm-url={endpoint.url}", _NO_GUARD]
        environment["VQAGEN_CACHE"] = str(folder / "cache")
        seconds = driver_a_photo(_TINY_PHOTOS // 10, *asking) * (_TINY_PHOTOS // 10)
        print(f"A request for 15 personas takes the driver {1000 * seconds / len(endpoint.requests):.1f} ms.")
