import json
import shutil

import pytest

import vqagen
from tests.published_samples import write_sample
from tests.sources import rows_of
from vqagen import InputError
from vqagen.core.settings import SourceSettings
from vqagen.sources import open_source

EXPECTED = {
    "vqa_v1": {"70": "cat"},
    "vqa_abstract": {"70": "cat"},
    "vqa_cp_v2": {"7000": "cat", "8000": "dog"},
    "vqa_rephrasings": dict.fromkeys(["1", "2", "10", "11", "12", "20", "21", "22"], "cat"),
    "iv_vqa": dict.fromkeys(["7000", "7001", "7000_1", "7001_1", "7000_2", "7001_2"], "cat"),
    "cv_vqa": {"7000": "3", "7000_1": "2", "7000_2": "2", "7000_3": "2"},
    "vqa_lol_compose": {"val_0": "no", "val_1": "yes"},
    "vqa_lol_supplement": {"val_0": "no", "val_1": "yes"},
    "vqa_introspect": {"7000": "yes", "7000_sub0": "yes", "7000_sub1": "yes", "7000_sub2": "sand"}
    | {"7001": "no", "7001_sub0": "no", "7002": "no"},
    "gqa": {"07": "cat", "7": "dog"},
    "gqa_ood": {"1": "cat", "2": "cat", "3": "dog", "4": "dog"},
    "clevr": {"train_0": "0", "val_0": "cube"},
    "vizwiz": {"VizWiz_val_00000001": "tea"},
    "visual_genome": {"9": "Wood.", "9~2": "Wood."},
    "visual7w": {"9": "Wood."},
    "coco_qa": {"train_0": "seven", "test_0": "two"},
}


def read_all(name, data, splits=None, needs_photos=True, **settings):
    source = open_source(name, str(data), splits, SourceSettings(**settings), needs_photos)
    results = [source.read(split) for split in source.splits]
    return [photo for photos, _ in results for photo in photos], [item for _, skipped in results for item in skipped]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_layout_loose_and_zipped(name, tmp_path):
    data = write_sample(name, tmp_path / "data")
    for place in (data, shutil.make_archive(str(tmp_path / "all"), "zip", data)):
        photos, skipped = read_all(name, place)
        assert [(q.question_id, q.answer) for photo in photos for q in photo.questions] == [*EXPECTED[name].items()]
        assert all(photo.location for photo in photos) and not skipped


def test_an_edit_keeps_its_own_photo_and_count_through_a_build(tmp_path, out, scheduler):
    data, shifts = write_sample("cv_vqa", tmp_path / "data"), {"image_shifts": "fog", "question_shifts": "none"}
    vqagen.build("cv_vqa", data, out, scheduler=scheduler, progress=False, **shifts)
    original, edit, *_ = rows_of(out)
    assert (original["answers"], edit["answers"]) == (["3"] * 10, ["2"] * 10)
    assert json.loads(edit["metadata"]) == {"original_question_id": "7000", "original_image_id": "7"}
    assert edit["source_image"]["bytes"] == (data / "edited/COCO_val2014_000000000007_000000000001.jpg").read_bytes()


def test_a_bad_record_is_listed_and_misaligned_files_are_refused(tmp_path):
    path = write_sample("gqa", tmp_path) / "testdev_balanced_questions.json"
    path.write_text(path.read_text().replace('"answer": "cat", ', ""))
    [photo], [skipped] = read_all("gqa", tmp_path)
    assert [q.question_id for q in photo.questions] == ["7"] and "record 1" in skipped.reason
    (write_sample("coco_qa", tmp_path) / "train/answers.txt").write_text("one\ntwo\n")
    with pytest.raises(InputError, match="differ in their lines"):
        read_all("coco_qa", tmp_path)


def test_files_by_other_names_and_photos_elsewhere(tmp_path):
    labels, photos = write_sample("vqa_v1", tmp_path / "labels"), tmp_path / "photos"
    (labels / "val2014").rename(photos)
    with pytest.raises(InputError, match=r"source\.images=FOLDER"):
        read_all("vqa_v1", labels)
    questions = (labels / "OpenEnded_mscoco_val2014_questions.json").rename(labels / "mine.json")
    annotations = str((labels / "mscoco_val2014_annotations.json").rename(labels / "theirs.json"))
    with pytest.raises(InputError, match="Say which split"):
        read_all("vqa_v1", questions)
    [photo], _ = read_all("vqa_v1", questions, ["val"], images=str(photos), annotations=annotations)
    assert photo.location and photo.questions[0].answer == "cat"


@pytest.mark.parametrize(
    ("name", "path", "splits", "settings", "questions", "with_photo"),
    [
        ("vqa_v2", "vqa_v2", None, {}, 40, 3),
        ("vqa_v2", "vqa_v2/third_party_fixture/questions.json", ["train"], {"images": "vqa_v2"}, 3, 3),
        ("vqa_abstract", "vqa_abstract", ["train"], {}, 1, 0),
        ("vqa_abstract", "vqa_abstract", ["val"], {"labelled": False}, 9, 0),
        ("vqa_cp_v2", "vqa_cp_v2", None, {}, 22, 0),
        ("vqa_lol_compose", "vqa_lol", None, {}, 1, 0),
        ("vqa_introspect", "vqa_introspect", None, {}, 5, 0),
        ("iv_vqa", "iv_vqa", ["train"], {}, 2, 0),
        ("iv_vqa", "iv_vqa", ["val"], {}, 2, 1),
        ("gqa", "gqa", None, {}, 13, 13),
        ("gqa_ood", "gqa_ood", None, {"images": "gqa"}, 50, 8),
        ("clevr", "clevr", ["train", "val", "test"], {}, 3, 0),
        ("vizwiz", "vizwiz", ["val", "test"], {}, 30, 0),
        ("visual_genome", "visual_genome", None, {}, 8, 8),
        ("visual7w", "visual7w", None, {}, 1, 0),
        ("coco_qa", "coco_qa", ["train"], {}, 17, 17),
        ("coco_qa", "coco_qa", ["test"], {}, 20, 0),
        ("llava", "llava/llava_instruct_10.json", None, {}, 45, 45),
        ("hf", "hf_vqav2", None, {}, 3, 3),
    ],
)
def test_real_samples(shared, monkeypatch, name, path, splits, settings, questions, with_photo):
    monkeypatch.chdir(shared / "data/formats")
    if "fixture" in path:
        settings = settings | {"annotations": path.replace("questions", "annotations")}
    photos, skipped = read_all(name, path, splits, bool(with_photo), **settings)
    assert (sum(len(photo.questions) for photo in photos), skipped) == (questions, [])
    assert sum(len(photo.questions) for photo in photos if photo.location) == with_photo


def test_files_are_found_as_deep_as_iv_vqa_unpacks_and_links_do_not_loop(tmp_path):
    deep = write_sample("iv_vqa", tmp_path / "top/val/BS/someone/nobackup/thesis/mini_datasets_qa/0.1_0.1")
    for name in "abcdefgh":
        (tmp_path / "top/val" / name).symlink_to(tmp_path / "top")
    assert open_source("iv_vqa", str(tmp_path / "top"), None).read("val") == open_source(
        "iv_vqa", str(deep), None
    ).read("val")
