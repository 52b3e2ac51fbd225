"""Releases, and builds that are made from a release or from another build."""

import json
import zipfile
from pathlib import Path

import datasets
import pytest

import vqagen
from tests.sources import photo, photo_path, rows_of
from tests.test_exclude import excluding
from tests.test_own_shifts import CODE
from tests.test_removal import build_scenes, write_scenes
from vqagen import InputError
from vqagen.dataset.built import Built
from vqagen.dataset.exclude import exclude
from vqagen.dataset.exports.release import export_release
from vqagen.dataset.inspection import verify

PERSONAS = "indian_critic,british_critic"
RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def origin(build, out, llm):
    """Its endpoint counts the requests from here on."""
    build(llm_url=llm.url, question_shifts=PERSONAS, settings={"guard.enabled": False}, shard_images=2)
    llm.requests.clear()
    return out


@pytest.fixture
def release(origin, tmp_path):
    excluding(origin, "1000-00s3", {"image_id": "2"})
    export_release(str(origin), tmp_path / "release")
    return tmp_path / "release"


@pytest.fixture
def remake(scheduler, data, tmp_path):
    def run(from_, **options):
        defaults = {"data": data, "out": tmp_path / "new", "scheduler": scheduler, "progress": False}
        return vqagen.build(from_=from_, **defaults | options)

    return run


def test_a_release_has_no_pixels_paths_or_addresses(release, origin, tmp_path, llm):
    for path in filter(Path.is_file, release.rglob("*")):
        assert not any(text in path.read_bytes() for text in (b"JFIF", bytes(tmp_path), llm.url.encode()))
    loaded = datasets.load_dataset(str(release))
    assert [row["question"] for split in loaded.values() for row in split] == [r["question"] for r in rows_of(origin)]
    assert "vqagen build --from" in (release / "README.md").read_text()


def test_a_release_is_made_again_from_the_photos_alone(release, origin, data, remake, tmp_path, llm, cli):
    cli("predict", origin, "--model=tests.test_exclude:answer_no", f"--out={tmp_path}/p.jsonl")
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for file in data.rglob("*.jpg"):
            archive.write(file, f"elsewhere/{file.name}")
    manifest, new = remake(release, data=tmp_path / "photos.zip"), tmp_path / "new"
    assert rows_of(new) == rows_of(origin) and verify(str(new))["ok"]
    assert not llm.requests and not manifest["models"]
    before = Built(origin).manifest
    assert all(manifest[key] == before[key] for key in ("shards", "counts", "acceptance", "excluded", "shifts"))
    assert "All 10 of its images came out the same" in (new / "README.md").read_text()
    assert not cli("score", new, tmp_path / "p.jsonl", "--json").err
    assert excluding(new, {"image_id": "2"}, "1000-00s3", undo=True).rows == 20
    # What was put back stays, when a shard is made again.
    (new / "data/train-00000.parquet").unlink()
    assert "excluded" not in remake(release, data=tmp_path / "photos.zip")


def test_wrong_and_missing_photos_are_named(release, data, remake, tmp_path):
    photo_path(data, "train", 1).unlink()
    photo_path(data, "train", 2).unlink()  # This one is excluded, and so is not needed.
    photo(9).save(photo_path(data, "val", 1002))
    with pytest.raises(InputError, match="2 of the 5 photos") as refusal:
        remake(release)
    assert "000000000001.jpg is missing" in str(refusal.value) and "1002.jpg has other bytes" in str(refusal.value)
    assert not (tmp_path / "new").exists()
    assert remake(release, allow_incomplete=True)["made_from"]["unmatched_photos"] == 2
    assert {row["image_id"] for row in rows_of(tmp_path / "new")} == {"3", "1001"}


def edit_release(release, change):
    described = json.loads((release / "release.json").read_text())
    change(described["build"])
    (release / "release.json").write_text(json.dumps(described))


def test_other_images_are_reported_with_the_library_that_differs(release, data, cli, tmp_path, scheduler, remake):
    # Another quality stands in for another JPEG library.
    edit_release(release, lambda build: build["recipe"]["output"].update(jpeg_quality=94))
    edit_release(release, lambda build: build["libraries"].update(pillow="9.0", openai="1.0"))
    printed = cli("build", f"--from={release}", f"--data={data}", f"--out={tmp_path}/a", f"--scheduler={scheduler}").out
    assert "10 of its 10 images came out with other bytes" in printed and "fog 5" in printed
    assert "Libraries differ: pillow is" in printed and "and was 9.0." in printed
    with pytest.raises(InputError, match="Leave out --strict"):
        remake(release, strict=True)


def test_a_damaged_release_is_refused(release, remake):
    (release / "data/val-00000.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"val-00000\.parquet is missing or damaged"):
        remake(release)


@pytest.mark.parametrize("kind", ["build", "release"])
def test_more_shifts_give_the_rows_of_a_whole_build_and_no_request(kind, origin, build, remake, tmp_path, llm):
    if kind == "release":
        export_release(str(origin), origin := tmp_path / "release")
    manifest = remake(origin, image_shifts="spatter,fog+rotate", question_shifts="no_punctuation", severity=5)
    assert not llm.requests and not manifest["models"]
    assert manifest["made_from"]["added"] == ["spatter", "fog+rotate", "no_punctuation", "severity 5"]
    options = {"image_shifts": "fog,contrast,spatter,fog+rotate", "question_shifts": f"{PERSONAS},no_punctuation"}
    options |= {"severity": "3,5", "settings": {"guard.enabled": False}, "shard_images": 2}
    build(out=tmp_path / "whole", llm_url=llm.url, **options)
    assert rows_of(tmp_path / "new") == rows_of(tmp_path / "whole")


def test_only_a_new_persona_is_asked_for(origin, remake, llm, tmp_path):
    with pytest.raises(InputError, match="--llm-url"):
        remake(origin, question_shifts="american_critic")
    manifest = remake(origin, question_shifts="american_critic", llm_url=llm.url)
    assert llm.requests and not any("India" in json.dumps(body) for body in llm.requests)
    assert {figures["rate"] for figures in manifest["acceptance"].values()} == {1} and len(manifest["acceptance"]) == 3
    assert {row["question"] for row in rows_of(origin)} < {row["question"] for row in rows_of(tmp_path / "new")}


def test_only_new_images_are_made_and_only_named_code_is_run(build, out, remake, tmp_path):
    log = f"open({str(tmp_path / 'calls')!r}, 'a').write(str(severity) * (pixels.shape[0] == 48))"
    (tmp_path / "mine.py").write_text(CODE.replace("    return 255", f"    {log}\n    return 255"))
    build(
        image_shifts=f"{tmp_path}/mine.py:negative",
        question_shifts=f"{tmp_path}/mine.py:shout",
        settings={"guard.skip": "shout"},
    )
    (tmp_path / "calls").unlink()
    remake(out, image_shifts="fog", out=tmp_path / "foggy")
    assert not (tmp_path / "calls").exists()
    assert all(row["question"].isupper() for row in rows_of(tmp_path / "foggy"))
    with pytest.raises(InputError, match=r"Add --image-shifts FILE\.py:negative"):
        remake(out, severity=1)
    remake(out, severity=1, image_shifts=f"{tmp_path}/mine.py:negative")
    assert (tmp_path / "calls").read_text() == "1" * 5
    (tmp_path / "mine.py").write_text(CODE)
    with pytest.raises(InputError, match="the code behind the image shift negative changed"):
        remake(out, severity=2, image_shifts=f"{tmp_path}/mine.py:negative", out=tmp_path / "edited")


def test_an_excluded_rows_image_and_rewrite_stay_out_of_new_pairings(origin, remake, tmp_path):
    bad = rows_of(origin)[0]
    excluding(origin, bad["id"])
    remake(origin, image_shifts="snow,frost")
    own = [row for row in rows_of(tmp_path / "new") if row["question_id"] == bad["question_id"]]
    assert own and all(row["question"] != bad["question"] and row["image"] != bad["image"] for row in own)
    # Its id is now another row's, so the list goes by what it describes.
    new, rows = tmp_path / "new", rows_of(tmp_path / "new")
    assert excluding(new, bad["id"], undo=True).excluded_rows == 0
    exclude(str(new), new / "records/undone.jsonl")
    assert rows_of(new) == rows


def test_an_excluded_photo_is_not_needed_and_the_other_rows_keep_their_numbers(
    release, origin, data, remake, tmp_path, cli
):
    cli("predict", origin, "--model=tests.test_exclude:answer_no", f"--out={tmp_path}/p.jsonl")
    excluding(origin, {"image_id": "1"})
    excluding(origin, {"image_id": "2"}, undo=True)
    export_release(str(origin), tmp_path / "later")
    photo_path(data, "train", 1).unlink()
    new = tmp_path / "new"
    assert remake(tmp_path / "later", strict=True) == remake(tmp_path / "later")
    assert (
        rows_of(new) == rows_of(origin) and verify(str(new))["ok"] and Built(new).signature == Built(origin).signature
    )
    places = [
        each.places("train-00000", "joint", each.rows("train-00000", "joint")) for each in (Built(new), Built(origin))
    ]
    assert places[0].tolist() == places[1].tolist() == [4, 5, 6, 7]
    cli("score", new, tmp_path / "p.jsonl", "--only-answered")
    with pytest.raises(InputError, match="made without photo 1"):
        exclude(str(new), new / "exclusions.jsonl", undo=True)


def test_a_corrected_release_is_not_taken_for_the_same(release, origin, remake, tmp_path):
    remake(release)
    excluding(origin, {"question_id": "3000"})
    export_release(str(origin), tmp_path / "corrected")
    with pytest.raises(InputError, match=r"exclusions of corrected have changed"):
        remake(tmp_path / "corrected")
    exclude(str(tmp_path / "new"), tmp_path / "corrected/exclusions.jsonl")
    assert remake(tmp_path / "corrected")["counts"] == Built(origin).manifest["counts"]


def test_a_build_that_dropped_rows_is_made_again_but_not_extended(build, out, remake):
    dropped = build(settings={"risk.action": "drop"})["counts"]
    assert dropped["dropped_for_risk"] and remake(out)["counts"] == dropped
    with pytest.raises(InputError, match="not extended"):
        remake(out, severity=1, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"settings": {"output.image_format": "png"}}, "output.image_format was jpeg"),
        ({"settings": {"guard.enabled": True}}, "guard.enabled was False"),
        ({"limit": 1}, "Leave out --limit"),
        ({"source": "vqa_v2"}, "either --source, or --from"),
        ({"split": "test"}, "Unknown split"),
    ],
)
def test_what_would_not_fit_the_reused_rows_is_refused(origin, remake, options, message):
    with pytest.raises(InputError, match=message):
        remake(origin, **options)


def test_the_origin_is_never_the_output(origin, remake):
    with pytest.raises(InputError, match="Choose another --out"):
        remake(origin, out=origin, overwrite=True)


def test_a_new_family_takes_settings_of_its_own(origin, remake, tmp_path):
    remake(origin, image_shifts="art", split="val", settings={"style.weights": "compact", "style.alpha": 0.5})
    assert {row["image_shift"] for row in rows_of(tmp_path / "new")} == {"fog", "contrast", "art"}


def test_removals_keep_their_labels(tmp_path, scheduler, remake):
    (folder := tmp_path / "scenes").mkdir()
    write_scenes(folder)
    build_scenes(folder, scheduler, **{"source.content": "documents"})
    export_release(str(folder / "out"), tmp_path / "release")
    remake(tmp_path / "release", data=folder, settings={"source.instances": folder / "instances_all.json"})
    assert rows_of(tmp_path / "new") == rows_of(folder / "out")
    (folder / "instances_all.json").unlink()
    remake(folder / "out", data=folder, image_shifts="pixelate", out=tmp_path / "more")
    more = rows_of(tmp_path / "more")
    assert {row["answer"] for row in more if row["image_shift"] == "remove_counted"} == {"1"}
    assert {row["answer_risk"] for row in more if row["image_shift"] == "pixelate"} == {"text"}


def test_photos_inside_a_source_are_found(scheduler, tmp_path, remake):
    options = {"image_shifts": "fog", "question_shifts": "typing", "scheduler": scheduler, "progress": False}
    vqagen.build("sample", out=tmp_path / "out", limit=2, **options)
    export_release(str(tmp_path / "out"), tmp_path / "release")
    remake(tmp_path / "release", data=None)
    assert rows_of(tmp_path / "new") == rows_of(tmp_path / "out")


def test_a_build_of_the_first_release_can_be_released_and_extended(remake, tmp_path):
    old, source = RELEASED / "v1/dataset", RELEASED / "v1/source"
    export_release(str(old), tmp_path / "release")
    remake(tmp_path / "release", data=source)
    texts = [[row | {"image": None} for row in vqagen.load(each)] for each in (old, tmp_path / "new")]
    assert texts[0] == texts[1]
    assert (
        "spatter" in remake(old, data=source, image_shifts="spatter", out=tmp_path / "more")["counts"]["image_shifts"]
    )
