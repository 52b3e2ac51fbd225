"""Six photos that ship inside scikit-image, for trying vqagen without a dataset."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest
from vqagen.core.records import Location
from vqagen.sources.base import Record, Source, SourceRequest, answer_type_of, make_question

QUESTIONS = {
    "astronaut.png": [("What color is the woman's suit?", "orange"), ("Is the woman smiling?", "yes")],
    "camera.png": [("What is the man looking through?", "camera"), ("Is it raining?", "no")],
    "chelsea.png": [("What animal is this?", "cat"), ("Are the cat's eyes closed?", "no")],
    "coffee.png": [("How many cups are on the table?", "1"), ("What is next to the cup?", "spoon")],
    "coins.png": [("How many coins are in the top row?", "6"), ("Are the coins round?", "yes")],
    "rocket.jpg": [("What color is the sky?", "blue"), ("How many towers are around the rocket?", "4")],
}


class SampleSource(Source):
    name = "sample"
    credit = (
        "Photos: scikit-image's sample data, by NASA, Lav Varshney, Stefan van der Walt, Rachel Michetti, the Brooklyn "
        "Museum and SpaceX, with no known copyright restrictions. Questions and answers: vqagen's own, model-labelled."
    )

    def __init__(self, request: SourceRequest) -> None:
        super().__init__(request)
        for split in set(request.splits) - {"val"}:
            raise unknown("sample split", split, ["val"])
        if request.data is not None:
            raise InputError("The sample source brings its own photos. Leave out --data, or use --source vqa_v2.")
        self.splits = ["val"]

    def digests(self) -> dict[str, str]:
        return {"val questions": digest(QUESTIONS)}

    def photo_files(self, split: str) -> dict[str, Location]:
        folder = Path(str(files("skimage"))) / "data"
        return {name: Location(str(folder / name), None, (folder / name).stat().st_size) for name in QUESTIONS}

    def records(self, split: str) -> Iterator[Record]:
        for file_name, pairs in QUESTIONS.items():
            image_id = Path(file_name).stem
            for number, (text, answer) in enumerate(pairs):
                question = make_question(
                    f"{image_id}_{number}", text, answer=answer, answer_type=answer_type_of(answer)
                )
                yield Record(image_id, file_name, question)
