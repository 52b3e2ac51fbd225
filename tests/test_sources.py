import gzip
import json
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.sources import annotations_path, edit_records, photo_path, questions_path, rows_of, write_vqa
from vqagen import InputError
from vqagen.core.records import Question
from vqagen.sources import open_source
from vqagen.sources.files import read_bytes


def contents(data, split="val"):
    source = open_source("vqa_v2", str(data), [split])
    photos, skipped = source.read(split)
    return [(p.image_id, read_bytes(p.location), p.questions) for p in photos], skipped, source.digests()


def as_archives(data, target):
    target.mkdir()
    members = {
        "v2_Questions_Val_mscoco.zip": [questions_path(data, "val")],
        "v2_Annotations_Val_mscoco.zip": [annotations_path(data, "val")],
        "val2014.zip": list((data / "val2014").iterdir()),
    }
    for name, files in members.items():
        with zipfile.ZipFile(target / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in files:
                archive.write(file, file.relative_to(data))
    return target


def as_authors_folders(data, target):
    for folder, file in (("Questions", questions_path(data, "val")), ("Annotations", annotations_path(data, "val"))):
        (target / folder).mkdir(parents=True)
        shutil.copy(file, target / folder)
    shutil.copytree(data / "val2014", target / "Images/mscoco/val2014")
    return target


def as_links_and_gzip(data, target):
    target.mkdir()
    (target / "val2014").symlink_to(data / "val2014")
    for file in (questions_path(data, "val"), annotations_path(data, "val")):
        (target / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    return target


def as_one_archive(data, target):
    return shutil.make_archive(str(target), "zip", data.parent, data.name)


@pytest.mark.parametrize("arrange", [as_archives, as_authors_folders, as_links_and_gzip, as_one_archive])
def test_every_layout_reads_the_same(data, tmp_path, arrange):
    assert contents(arrange(data, tmp_path / "données [1]")) == contents(data)


def test_labels_are_joined_by_id_and_photos_sorted(data):
    photos, skipped, _ = contents(data)
    assert [image_id for image_id, _, _ in photos] == ["1001", "1002"]
    assert photos[0][2][0] == Question("1001000", "Is it raining?", "no", ["no"] * 9 + ["other"], "other", "what", None)
    assert skipped == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(data, encoding):
    expected, path = contents(data)[0], questions_path(data, "val")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding=encoding, newline="\r\n")
    assert contents(data)[0] == expected


def test_test_split_has_no_labels_and_is_not_a_default(tmp_path, build, out):
    data = write_vqa(tmp_path / "three", {"val": 1, "test": 1})
    assert open_source("vqa_v2", str(data), None).splits == ["val"]
    build(data=data, split="test")
    assert {(row["answer"], row["answers"], row["answer_type"]) for row in rows_of(out)} == {(None, None, None)}


@pytest.mark.parametrize(
    ("path_of", "change", "reason"),
    [
        (annotations_path, lambda records: records.pop(), "no usable annotation"),
        (annotations_path, lambda records: records[0].update(image_id=7), "another photo"),
        (annotations_path, lambda records: records[0].update(answers=[]), "no list of answers"),
        (annotations_path, lambda records: records.append(records[0] | {"answers": ["x"]}), "share this question_id"),
        (questions_path, lambda records: records.append(records[0] | {"question": "Eh?"}), "share this question_id"),
        (questions_path, lambda records: records[0].update(question=None), "no question text"),
        (questions_path, lambda records: records[0].pop("image_id"), "whole numbers"),
    ],
)
def test_a_doubtful_label_is_skipped_never_guessed(data, path_of, change, reason):
    edit_records(path_of(data, "val"), change)
    photos, skipped, _ = contents(data)
    assert sum(len(questions) for _, _, questions in photos) == 3
    assert reason in skipped[0].reason


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "There is no folder"),
        (lambda data: questions_path(data, "val").write_text('{"questions": ['), "questions.json is not valid JSON"),
        (lambda data: questions_path(data, "val").write_text("{}"), 'no "questions" list'),
        (lambda data: annotations_path(data, "val").unlink(), "lacks v2_mscoco_val2014_annotations.json"),
        (lambda data: shutil.rmtree(data / "val2014"), "lacks the photos"),
        (lambda data: (data / "val2014.zip").write_bytes(b"PK half"), "whole zip archive"),
    ],
)
def test_bad_source_stops_before_any_work(build, data, out, spoil, message):
    spoil(data)
    with pytest.raises(InputError, match=message):
        build(split="val")
    assert not out.exists()


def test_the_copy_in_the_official_folder_wins(data):
    expected = contents(data)
    (data / "small").mkdir()
    (data / "small" / photo_path(data, "val", 1001).name).write_bytes(b"thumbnail")
    assert contents(data) == expected


def test_download_is_announced_confirmed_and_cached(build, data, out, tmp_path, monkeypatch, capsys):
    handler = partial(SimpleHTTPRequestHandler, directory=as_archives(data, tmp_path / "site"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("VQAGEN_CACHE", str(tmp_path / "cache"))
        for name in ("LABELS_URL", "PHOTOS_URL"):
            monkeypatch.setattr(f"vqagen.sources.vqa_v2.{name}", f"http://127.0.0.1:{server.server_port}/")
        assert build(data=None, split="val", dry_run=True)["rows"] == 2 * 214_354
        with pytest.raises(InputError, match="--yes"):
            build(data=None, split="val")
        assert "about 6.6 GB" in capsys.readouterr().err
        assert not (tmp_path / "cache").exists()
        build(data=None, split="val", yes=True)
        with pytest.raises(InputError, match="Could not download"):
            build(data=None, split="train", out=tmp_path / "train", yes=True)
        server.shutdown()
    build(data=None, split="val", out=tmp_path / "again")
    build(split="val", out=tmp_path / "local")
    assert rows_of(out) == rows_of(tmp_path / "again") == rows_of(tmp_path / "local")


def test_real_vqa_v2(shared):
    source = open_source("vqa_v2", str(shared / "data/vqa_v2_mini"), None)
    counts = [
        (len(photos), sum(len(p.questions) for p in photos), skipped)
        for photos, skipped in map(source.read, source.splits)
    ]
    assert counts == [(214, 330, []), (47, 47, [])]
