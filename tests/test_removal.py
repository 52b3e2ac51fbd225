"""Removal, on drawn scenes in which each class is a colour, so that a label can be checked from the pixels."""

import gzip
import json
import zipfile

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageColor, ImageDraw

import vqagen
from tests.colours import write_lines, write_table
from tests.sources import rows_of
from vqagen import InputError
from vqagen.core.records import Question
from vqagen.dataset.built import Built
from vqagen.shifts.agreement import Unsure
from vqagen.shifts.removal import masks
from vqagen.shifts.removal.instances import Instances, Outline, Outlined, instances_files
from vqagen.shifts.removal.scene import Scene
from vqagen.shifts.removal.subjects import counting_of

SIDE = 120
PAINT = {"dog": "red", "person": "blue", "bench": "lime", "frisbee": "yellow"}
OBJECTS = [("dog", 10, 10), ("dog", 50, 10), ("person", 10, 60), ("frisbee", 27, 60), ("bench", 80, 80)]
QUESTIONS = {
    "dogs": ("How many dogs are there?", "2"),
    "hats": ("How many hats is the child wearing?", "1"),
    "wrong": ("How many dogs can you see?", "3"),
    "scene": ("Is this a birthday party?", "no"),
}


def square(left, top, side=16):
    return [[left, top, left + side, top, left + side, top + side, left, top + side]]


def instances(names=("a.png", "b.png")):
    return {
        "images": [{"id": at, "file_name": name, "height": SIDE, "width": SIDE} for at, name in enumerate(names)],
        "categories": [{"id": at, "name": name} for at, name in enumerate(PAINT)],
        "annotations": [
            {"image_id": at, "category_id": list(PAINT).index(name), "iscrowd": 0, "segmentation": square(*place)}
            for at in range(len(names))
            for name, *place in OBJECTS
        ],
    }


def seen(image, name):
    is_painted = (np.asarray(image) == ImageColor.getrgb(PAINT[name])).all(axis=2)
    return cv2.connectedComponents(is_painted.astype(np.uint8))[0] - 1


def write_scenes(folder):
    picture = Image.new("RGB", (SIDE, SIDE), "gray")
    for name, left, top in OBJECTS:
        ImageDraw.Draw(picture).rectangle((left, top, left + 15, top + 15), PAINT[name])
    rows = []
    for photo in "abc":
        picture.save(folder / f"{photo}.png")
        rows += [
            {"question_id": f"{photo}_{name}", "image": f"{photo}.png", "question": text, "answer": answer}
            for name, (text, answer) in QUESTIONS.items()
        ]
    (folder / "instances_all.json").write_text(json.dumps(instances()))
    return write_table(folder / "rows.csv", rows)


def build_scenes(folder, scheduler, **settings):
    settings = {"source.instances": folder / "instances_all.json", "output.image_format": "png"} | settings
    options = {"image_shifts": "removal", "question_shifts": "none", "scheduler": scheduler, "progress": False}
    return vqagen.build("table", folder / "rows.csv", folder / "out", settings=settings, **options)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, scheduler):
    folder = tmp_path_factory.mktemp("removal")
    write_scenes(folder)
    build_scenes(folder, scheduler)
    return folder / "out"


def test_each_views_label_is_true_of_its_pixels(scenes):
    for view in ("joint", "image", "clean"):
        for row in vqagen.load(scenes, view=view):
            if row["question_id"].endswith("dogs"):
                assert row["answers"] == [str(seen(row["image"], "dog"))]
            if row["question_id"].endswith("hats"):
                assert seen(row["image"], "person") == seen(row["image"], "frisbee") == 1
            gone = [name for name in PAINT for _ in range((1 + (name == "dog")) - seen(row["image"], name))]
            assert json.loads(row["metadata"] or "{}").get("removed_objects", []) == gone


def test_what_is_unsure_is_counted(scenes):
    manifest = Built(scenes).manifest
    assert manifest["counts"]["image_shifts"]["remove_counted"] == 2
    assert manifest["declined"]["remove_counted"] == {
        "no_outlines": 4,
        "counts_no_outlined_class": 2,
        "count_differs_from_outlines": 2,
        "not_a_count": 2,
    }
    assert manifest["declined"]["remove_unrelated"] == {"no_outlines": 4, "has_an_unknown_word": 2}


def scene(*objects, crowd=False):
    outlines = [Outline(name, crowd, json.dumps(square(*place))) for name, *place in objects]
    return Scene(Outlined("a.png", SIDE, SIDE, outlines), lambda *about: len(str(about)))


def test_the_control_has_the_same_area_and_covers_no_object():
    drawn = scene(*OBJECTS)
    removal = drawn.unrelated(Question("1", "What color is the bench?", "green"))
    control = drawn.control(removal)
    assert control.hole.sum() == removal.hole.sum()
    for _, *place in OBJECTS:
        assert not masks.overlap(control.hole, masks.mask_of(json.dumps(square(*place)), SIDE, SIDE))


@pytest.mark.parametrize(
    ("question", "answer", "objects", "reason"),
    [
        ("What is he holding?", "umbrella", [("person", 0, 0), ("umbrella", 50, 50)], "no_unrelated_object"),
        ("What sport is this?", "tennis", [("tennis racket", 50, 50)], "no_unrelated_object"),
        ("What color is the truck?", "red", [("car", 50, 50)], "no_unrelated_object"),
        ("Is the man smiling?", "yes", [("person", 0, 0), ("cake", 17, 0)], "touches_what_must_stay"),
        ("Is the man smiling?", "yes", [("person", 0, 0), ("cake", 50, 50, 60)], "too_large_or_small"),
        ("Is the man alone?", "no", [("person", 0, 0), ("dog", 50, 50)], "has_an_unknown_word"),
        ("Is there a picture on the wall?", "yes", [("tv", 50, 50)], "has_an_unknown_word"),
        ("What color is it?", "red", [("bus", 50, 50)], "names_no_subject"),
        ("Is it on the wall?", "yes", [("clock", 50, 50)], "names_no_subject"),
        ("Are these by the dog?", "yes", [("dog", 0, 0), ("cake", 50, 50)], "names_no_subject"),
        ("What color is in the sky?", "red", [("kite", 50, 50)], "names_no_subject"),
        ("Is the baby on the grass?", "yes", [("elephant", 50, 50)], "no_unrelated_object"),
        ("Are both feet on the ground?", "yes", [("person", 50, 50)], "no_unrelated_object"),
        ("What color is the street light?", "green", [("traffic light", 50, 50)], "no_unrelated_object"),
        ("What color is the clock?", "red", [("bus", 50, 50)], "subject_has_no_outline"),
        ("How many trees are there?", "2", [("bus", 50, 50)], "subject_has_no_outline"),
        ("Is the sky blue?", "yes", [("heaven", 50, 50)], "no_unrelated_object"),
    ],
)
def test_nothing_that_a_question_may_concern_is_removed(question, answer, objects, reason):
    with pytest.raises(Unsure, match=reason):
        scene(*objects).unrelated(Question("1", question, answer))


def test_many_does_not_hold_man():
    removal = scene(("dog", 0, 0), ("person", 50, 50)).unrelated(Question("1", "How many dogs are there?", "1"))
    assert removal.categories == ["person"]


@pytest.mark.parametrize(
    ("question", "counted"),
    [
        ("How many children are in the picture?", {"person"}),
        ("How many busses do you see?", {"bus"}),
        ("How many hot dogs?", {"hot dog"}),
        ("How many dog bowls are there?", set()),
        ("How many train cars are there?", set()),
        ("How many slices of pizza are there?", set()),
        ("How many hats is the child wearing?", set()),
        ("How many people can sit on the bench?", None),
        ("How many people does the couch seat?", None),
        ("What is the number of bus?", None),
        ("How many people can you see?", {"person"}),
        ("Number of penguins?", {"penguin"}),
        ("What is the number of the bus?", None),
    ],
)
def test_the_counted_noun(question, counted):
    counting = counting_of(question, ["penguin"])
    assert (counting and counting.classes) == counted


def test_a_count_with_a_crowd_or_touching_members_is_left_alone():
    question = Question("1", "How many dogs are there?", "2")
    with pytest.raises(Unsure, match="count_differs_from_outlines"):
        scene(("dog", 0, 0), ("dog", 50, 50), crowd=True).counted(question)
    with pytest.raises(Unsure, match="count_is_relative"):
        scene(("dog", 0, 0), ("dog", 50, 50)).counted(question._replace(text="How many dogs are looking at a dog?"))
    with pytest.raises(Unsure, match="touches_what_must_stay"):
        scene(("dog", 0, 0), ("dog", 18, 0)).counted(question)


@pytest.mark.parametrize(
    "shape",
    [
        None,
        [[1, 2]],
        [[0, 0, 1e12, 0, 5, 5]],
        [["a"] * 6],
        {"size": [9, 9], "counts": [81]},
        {"size": [4, 4], "counts": [99]},
        5,
    ],
)
def test_a_bad_outline_is_refused(shape):
    with pytest.raises(masks.BadOutline):
        masks.mask_of(json.dumps(shape), 4, 4)


def test_run_lengths_are_read():
    assert masks.mask_of(json.dumps({"size": [2, 2], "counts": [2, 2]}), 2, 2).tolist() == [[False, True]] * 2


def test_instances_are_found_in_a_folder_or_an_archive_by_file_name(tmp_path):
    text = json.dumps(instances(["000000000025.jpg", "x/1.png", "2.png"]))
    (tmp_path / "instances_a.json.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("annotations/instances_train2017.json", text)
        archive.writestr("annotations/captions_train2017.json", "{}")
    for place in (tmp_path, tmp_path / "all.zip"):
        names = ["COCO_val2014_000000000025.jpg", "all/x/1.png", "y/1.png", "x/2.png", "y/2.png"]
        found = Instances(instances_files(str(place))).of_photos(names)
        assert [len(each.outlines) for each in found[:2]] == [5, 5]
        assert found[2:] == ["no_outlines", "file_name_is_ambiguous", "file_name_is_ambiguous"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.pop("categories"), "it has no 'categories'"),
        (lambda file: [each.pop("segmentation") for each in file["annotations"]], "boxes are not enough"),
        (lambda file: [each.update(file_name="z.png") for each in file["images"]], "outlines for no photo"),
    ],
)
def test_a_wrong_file_of_instances_is_named(tmp_path, scheduler, change, message):
    write_scenes(tmp_path)
    change(file := instances())
    (tmp_path / "instances_all.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=message):
        build_scenes(tmp_path, scheduler)
    assert not (tmp_path / "out").exists()


def test_removal_needs_instances_and_a_rerun_needs_the_same(tmp_path, scheduler, build):
    with pytest.raises(InputError, match=r"--set source\.instances=FILE_OR_FOLDER"):
        build(image_shifts="remove_counted")
    write_scenes(tmp_path)
    file = instances()
    file["images"][1]["width"] = 2 * SIDE
    (tmp_path / "instances_all.json").write_text(json.dumps(file))
    upside_down = Image.Exif()
    upside_down[ExifTags.Base.Orientation] = 3
    Image.open(tmp_path / "b.png").save(tmp_path / "a.png", exif=upside_down)
    declined = build_scenes(tmp_path, scheduler)["declined"]["remove_counted"]
    assert declined["outlines_are_for_another_size"] == declined["outlines_may_be_turned"] == 4
    (tmp_path / "instances_all.json").write_text(json.dumps(instances()))
    with pytest.raises(InputError, match=r"source\.instances changed"):
        build_scenes(tmp_path, scheduler)


def removal_report(scenes, cli, path, answer):
    lines = [
        {"id": row["id"], "view": view, "prediction": answer(row)}
        for view in ("clean", "image")
        for row in vqagen.load(scenes, view=view)
    ]
    return json.loads(cli("score", scenes, write_lines(path, lines), "--json").out)


def test_flips(scenes, cli, tmp_path):
    right = removal_report(scenes, cli, tmp_path / "p.jsonl", lambda row: row["answer"])
    assert [figures["flips"]["value"] for figures in right["removal"].values()] == [0, 0, 0]
    assert right["views"]["image"]["shifted"]["drop"]["value"] == right["views"]["image"]["shifted"]["flips"] == 0

    stubborn = removal_report(scenes, cli, tmp_path / "p.jsonl", lambda row: row["source_answer"])["removal"]
    assert stubborn["remove_counted"]["flips"]["value"] == stubborn["remove_counted"]["p2n"] == 100
    assert stubborn["remove_unrelated"]["flips"]["value"] == 0

    wordy = removal_report(scenes, cli, tmp_path / "p.jsonl", lambda row: "a few")["removal"]["remove_counted"]
    assert wordy["flips"]["value"] == wordy["not_a_number"] == 100

    def upset_by(*shifts):
        report = removal_report(scenes, cli, tmp_path / "p.jsonl", lambda row: str(row["image_shift"] in shifts))
        return report["removal"]["remove_unrelated"]

    assert upset_by("remove_unrelated")["flips_beyond_control"]["value"] == 100
    by_any_smear = upset_by("remove_unrelated", "remove_background")
    assert (by_any_smear["flips"]["value"], by_any_smear["flips_beyond_control"]["value"]) == (100, 0)


def test_areas_and_overlaps_are_those_of_cv_vqas_authors(shared):
    folder = shared / "data/coco_instances"
    files = [json.loads(path.read_text()) for path in folder.glob("instances_*.json")]
    sizes = {image["id"]: (image["height"], image["width"]) for file in files for image in file["images"]}
    objects = {each["id"]: each for file in files for each in file["annotations"]}

    def mask(each):
        return masks.mask_of(json.dumps(each["segmentation"]), *sizes[each["image_id"]])

    for theirs in json.loads((folder / "cv_vqa_authors_scores.json").read_text()):
        one = objects[theirs["id"]]
        # They take the polygon's area from the file, where this counts pixels.
        assert masks.area(mask(one)) == pytest.approx(theirs["area_occupied"], abs=0.001)
        if isinstance(theirs["overlap_score_with_rest"], float):
            kin = [
                each for each in objects.values() if all(each[key] == one[key] for key in ("image_id", "category_id"))
            ]
            rest = np.any([mask(each) for each in kin if each is not one], axis=0)
            assert round(masks.overlap(mask(one), rest), 3) == theirs["overlap_score_with_rest"]


def test_on_real_photos_no_child_goes_for_a_hat(shared, build, out):
    settings = {"source.instances": shared / "data/coco_instances"}
    build(data=shared / "data/vqa_v2_mini", split="train", image_shifts="removal", settings=settings)
    removed = {(row["question_id"], row["image_shift"]): row for row in rows_of(out) if row["metadata"]}
    assert not any("person" in row["metadata"] for (question, _), row in removed.items() if question == "37666002")
    assert removed["597007", "remove_counted"]["answers"] == ["6"] * 10
