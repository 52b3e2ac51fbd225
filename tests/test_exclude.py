"""Taking rows out of a finished dataset, and putting them back."""

import json
import shutil

import datasets
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vqagen
from tests.colours import write_lines, write_table
from tests.sources import lines_of, rows_of
from vqagen import InputError
from vqagen.core.storage import Folder
from vqagen.dataset.built import Built
from vqagen.dataset.exclude import exclude
from vqagen.dataset.inspection import status, verify
from vqagen.dataset.schema import VIEWS

RELEASED = __file__.replace("test_exclude.py", "released/v1/dataset")


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def excluding(out, *entries, **options):
    lines = [{"reason": "bad"} | ({"id": each} if isinstance(each, str) else each) for each in entries]
    return exclude(str(out), write_lines(out.parent / "list.jsonl", lines), **options)


def files_of(out):
    kept = [path for path in out.rglob("*") if path.is_file() and ".work" not in path.parts]
    return {
        path.relative_to(out): path.read_bytes()
        for path in kept
        if path.name not in ("exclusions.jsonl", "undone.jsonl")
    }


@pytest.mark.parametrize(
    ("kind", "shared_cells"),
    [
        ("row", ["id"]),
        ("image", ["question_id", "image_shift", "severity"]),
        ("rewrite", ["source_question", "question"]),
        ("question", ["question_id"]),
        ("photo", ["image_id"]),
    ],
)
def test_every_reader_agrees_and_undoing_restores_each_byte(copy, kind, shared_cells):
    before, rows = files_of(copy), rows_of(copy)
    kept = [row for row in rows if any(row[cell] != rows[0][cell] for cell in shared_cells)]
    outcome = excluding(copy, {"id": rows[0]["id"], "kind": kind, "reason": "a <b>|bad\n[one](x)"})
    assert rows_of(copy) == kept and outcome.rows == len(kept) == status(str(copy))["rows"] < len(rows)
    assert [row["id"] for row in vqagen.load(copy)] == [row["id"] for row in kept]
    streamed = datasets.load_dataset(str(copy), streaming=True)
    assert [row["id"] for split in streamed.values() for row in split] == [row["id"] for row in kept]
    counts = Built(copy).manifest["counts"]
    assert counts["views"] == {view: len(list(vqagen.load(copy, view=view))) for view in VIEWS}
    assert counts["questions"] == len({row["question_id"] for row in kept})
    assert verify(str(copy))["ok"]
    assert rf"| a \<b\>\|bad \[one\](x) | {len(rows) - len(kept)} |" in (copy / "README.md").read_text()

    exclude(str(copy), copy / "exclusions.jsonl", undo=True)
    after = files_of(copy)
    assert after.keys() == before.keys()
    assert all(
        json.loads(after[name]) == json.loads(each) if name.suffix == ".json" else after[name] == each
        for name, each in before.items()
    )


def test_a_whole_split_can_go_and_everything_cannot(copy):
    excluding(copy, *({"image_id": photo} for photo in range(1001, 1005)))
    assert list(datasets.load_dataset(str(copy), streaming=True)) == Built(copy).splits == ["train"]
    assert verify(str(copy))["ok"]
    with pytest.raises(InputError, match="every row"):
        excluding(copy, *({"image_id": photo} for photo in range(1, 7)))
    assert excluding(copy, {"image_id": 1002}, undo=True).rows == 84 and verify(str(copy))["ok"]


def truthful(out, path):
    lines = [
        {"id": row["id"], "view": view, "prediction": row["answer"]}
        for view in VIEWS
        for row in vqagen.load(out, view=view)
    ]
    return write_lines(path, lines)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(0, 23), min_size=1))
def test_the_remaining_samples_keep_their_ids(built, copy, chosen):
    def named(out):
        corpus = Built(out)
        tables = {view: corpus.rows("train-00000", view) for view in VIEWS if "train-00000" in corpus.parts}
        return {
            (view, row["id"], place, row["question"], row["image_shift"], row["severity"])
            for view, table in tables.items()
            for row, place in zip(table.to_pylist(), corpus.places("train-00000", view, table), strict=True)
        }

    ids = [row["id"] for row in rows_of(built)]
    excluding(copy, *(ids[at] for at in chosen))
    assert named(copy) < named(built)
    exclude(str(copy), copy / "exclusions.jsonl", undo=True)


def answer_no(images, questions):
    return ["no"] * len(questions)


def test_earlier_predictions_are_scored_without_a_warning(copy, cli, tmp_path):
    first = rows_of(copy)[0]
    plain = truthful(copy, tmp_path / "plain.jsonl")
    predict = ["predict", copy, "--model=tests.test_exclude:answer_no", "--sample=17"]
    cli(*predict, f"--out={tmp_path}/own.jsonl")
    cli("export", copy, "--format=vqa", "--view=question", "--split=train", f"--out={tmp_path}/export")
    annotations = json.loads(next(tmp_path.glob("export/*annotations.json")).read_text())["annotations"]
    official = [{"question_id": each["question_id"], "answer": each["multiple_choice_answer"]} for each in annotations]
    excluded = excluding(copy, first["id"], {"image_id": "2"}, {"question_id": "3000"}).excluded_rows

    for file in (plain, write_lines(tmp_path / "official.jsonl", official)):
        printed = cli("score", copy, file, "--json")
        report = json.loads(printed.out)
        assert set(report["accuracy"].values()) == {100} and report["excluded_rows"] == excluded and not printed.err
    assert json.loads(cli(*predict, f"--out={tmp_path}/own.jsonl", "--json").out)["asked"] == 0
    cli(*predict, f"--out={tmp_path}/later.jsonl")
    report = json.loads(cli("score", copy, tmp_path / "own.jsonl", tmp_path / "later.jsonl", "--json").out)
    assert report["accuracy"] == report["others"][0]["accuracy"] and not report["warnings"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("then", ["finish", "undo"])
def test_a_kill_at_any_write_loses_nothing(built, tmp_path, monkeypatch, then):
    ids = [row["id"] for row in rows_of(built)]
    start = shutil.copytree(built, tmp_path / "start")
    excluding(start, ids[0], ids[1])
    # One row comes back as another goes, which takes the most steps.
    excluding(other := shutil.copytree(built, tmp_path / "other"), ids[2])
    write_lines(
        start / "exclusions.jsonl", [lines_of(start / "exclusions.jsonl")[1], *lines_of(other / "exclusions.jsonl")]
    )
    staged = Folder.staged
    for writes in range(100):
        out, left = shutil.copytree(start, tmp_path / str(writes)), iter(range(writes))

        def dying(self, name, left=left):
            if next(left, None) is None:
                raise Killed
            return staged(self, name)

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "staged", dying)
            try:
                exclude(str(out), None)
                break
            except Killed:
                pass
        if writes:
            with pytest.raises(InputError, match="being excluded"):
                vqagen.load(out)
            assert not verify(str(out))["ok"]
        if then == "finish":
            exclude(str(out), None)
        else:
            exclude(str(out), out / "exclusions.jsonl", undo=True)
        gone = ids[1:3] if then == "finish" else []
        assert rows_of(out) == [row for row in rows_of(built) if row["id"] not in gone] and verify(str(out))["ok"]
    assert writes > 7


def test_a_remade_shard_keeps_its_exclusions(build, out):
    build()
    excluding(out, "1000-00s3")
    rows, shard = rows_of(out), out / "records/excluded/train-00000.parquet"
    shard.write_bytes(shard.read_bytes()[::-1])
    assert verify(str(out))["damaged"] == ["train-00000"]
    assert build()["excluded"] == {"rows": 1, "reasons": {"bad": 1}}
    assert rows_of(out) == rows and verify(str(out))["ok"]
    assert "excluded" not in build(overwrite=True) and not (out / "exclusions.jsonl").exists()
    assert lines_of(out / "records/undone.jsonl")[0]["reason"] == "bad"


def test_damage_is_not_given_a_good_checksum(copy):
    shard = copy / "data/train-00000.parquet"
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        excluding(copy, "1000")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("nobody", "line 2: no row, question or photo has the id 'nobody'"),
        ({"id": "1000", "reason": " "}, "it needs a reason"),
        ({"id": "1000", "kind": "rewrite"}, "is no row's id"),
        ({"id": "1000", "kind": "picture"}, "Unknown kind"),
        ({"name": "1000"}, "it has no id"),
        ({"id": "1000", "vqagen_build": "0123"}, "another build"),
        ("1001", "is the id of a photo and of a question"),
    ],
)
def test_a_bad_line_changes_nothing(copy, entry, message):
    before = files_of(copy)
    with pytest.raises(InputError, match=message):
        excluding(copy, "2000", entry)
    assert files_of(copy) == before and not (copy / "exclusions.jsonl").exists()


def test_the_command_counts_first_and_undoes_only_what_is_listed(copy, cli, tmp_path):
    file = write_lines(tmp_path / "list.jsonl", [{"id": 2000.0, "reason": "unclear"}])
    assert "would have 114 rows (-6)" in cli("exclude", copy, file, "--dry-run").out
    with pytest.raises(InputError, match="has no question 2000"):
        cli("exclude", copy, file, "--undo")
    assert "has 114 rows (-6)" in cli("exclude", copy, file).out
    assert "has 114 rows (+0)" in cli("exclude", copy, file).out


def test_a_logic_row_goes_with_either_of_its_questions(tmp_path, scheduler, out):
    rows = [{"answer": "red", "question": "What color is it?"}]
    rows += [{"answer": "no", "image": "red.bmp", "question": f"Is the {pet} wet?"} for pet in ("dog", "cat")]
    options = {"image_shifts": "none", "question_shifts": "conjunction,no_punctuation", "scheduler": scheduler}
    vqagen.build("table", write_table(tmp_path / "rows.csv", rows), out, progress=False, **options)
    excluding(out, "train_2")
    assert [row["question"] for row in rows_of(out)] == ["What color is it", "Is the dog wet"]


def test_a_dataset_of_the_first_release(tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")
    rows = rows_of(out)
    excluding(out, rows[0]["id"])
    assert rows_of(out) == rows[1:] and verify(str(out))["ok"]
    exclude(str(out), out / "exclusions.jsonl", undo=True)
    assert rows_of(out) == rows and Built(out).signature == Built(RELEASED).signature
