"""Users' tables, Hugging Face datasets and plugins."""

import csv
import io
import json
import os
import unicodedata

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vqagen
from tests.colours import PERFECT, as_source
from tests.processes import run_vqagen
from tests.sources import lines_of, photo, rows_of
from vqagen import InputError
from vqagen.core.settings import SourceSettings
from vqagen.sources import open_source

HEADER = ["image", "question", "answer"]
ROWS = [["a.jpg", 'Is it "big", or not?', "None"], ["photos/café.png", "Which; one?", "NA"], ["a.jpg", "Who?", "007"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, delimiter=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue()


def as_parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), file)
    return file.getvalue()


CLEAN = delimited([HEADER, *ROWS])
FORMS = {
    "semicolons.csv": delimited([HEADER, *ROWS], ";", "\r\n").encode("utf-8-sig"),
    "unicode.txt": delimited([HEADER, *ROWS], "\t", "\r\n").encode("utf-16"),
    "titled.CSV": delimited([["My image set", "", ""], [], [" Image", "QUESTION", "Answer "], *ROWS, ["", "", ""]]),
    "hinted.csv": "sep=;\n" + delimited([[*row, ""] for row in [HEADER, ROWS[0], [], HEADER, *ROWS[1:]]], ";"),
    "windows.csv": CLEAN.replace("photos/", ".\\photos\\"),
    "mac.csv": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r"),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}, indent=2),
    "table.parquet": as_parquet(),
}


@pytest.fixture
def table(tmp_path):
    (tmp_path / "photos").mkdir()
    photo().save(tmp_path / "a.jpg")
    photo(1).save(tmp_path / unicodedata.normalize("NFD", "photos/café.png"))

    def read(name, content, source="table", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        opened = open_source(source, str(tmp_path / name), None, SourceSettings(**settings))
        return {split: opened.read(split) for split in opened.splits}

    return read


def questions_of(result, split="train"):
    return [question for photo in result[split][0] for question in photo.questions]


@pytest.mark.parametrize("name", FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(table, name):
    clean = table("clean.csv", CLEAN)
    assert [q.answer for q in questions_of(clean)] == ["None", "007", "NA"] and all(
        p.location for p in clean["train"][0]
    )
    assert table(name, FORMS[name]) == clean


@given(
    st.lists(st.text("ab,;\"'\t|\n é0", min_size=1).map("x{}y".format), min_size=2, max_size=2), st.sampled_from(",;\t")
)
def test_any_text_survives_a_csv(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.mktemp("csv") / "any.csv"
    path.write_text(delimited([HEADER, ["a.jpg", *texts]], delimiter, "\r\n"), newline="")
    [only], _ = open_source("table", str(path), None).read("train")
    assert [only.questions[0].text, only.questions[0].answer] == texts


@pytest.mark.parametrize("cell", ['["2", "two", 2]', "['2', 'two', '2']", "['2' 'two'\n '2']", "2|two | 2"])
def test_a_list_of_answers_in_a_cell(table, cell):
    [question] = questions_of(
        table("t.csv", delimited([["image", "question", "answers"], ["a.jpg", "How many?", cell]]))
    )
    assert (question.answer, question.answers) == ("2", ["2", "two", "2"])


def test_mapped_columns_ids_splits_and_extra_columns(table):
    rows = [
        ["file", "q", "id", "split", "topic"],
        *(["a.jpg", "Who?", "01", split, "pets"] for split in ("", "Test-Dev")),
    ]
    result = table("t.csv", delimited(rows), columns={"image": "File", "question": "q"})
    [first], [second] = questions_of(result), questions_of(result, "test_dev")
    assert (first.question_id, second.question_id) == ("01", "01~2")
    assert json.loads(second.metadata) == {"topic": "pets", "source_question_id": "01"}


def test_a_row_with_a_stray_comma_is_listed_not_misread(table):
    result = table("t.csv", CLEAN + "a.jpg,Red, or blue?,red\n")
    assert len(questions_of(result)) == 3 and "line 5: it has more cells" in result["train"][1][0].reason


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "picture,question\na.jpg,Who?", "no column 'image'; it has 'picture'"),
        ("t.csv", CLEAN.encode("cp1252"), "source.encoding"),
        ("t.csv", CLEAN + 'a.jpg,"Who?,me\na.jpg,Why?,so\n', "line 5"),
        ("t.csv", "image,question,answer,Answer\na.jpg,Who?,me,you", "two columns"),
        ("t.csv", "image,question,answers\na.jpg,Who?,me; you", "one or several"),
        ("t.csv", "image,question\n", "no rows"),
        ("t.jsonl", '{"image": "a.jpg", "question": "Who?"}\n{"image"', "line 2"),
        ("t.parquet", as_parquet()[:-9], "whole Parquet"),
        ("t.xlsx", "PK", "Save it as"),
    ],
)
def test_what_cannot_be_read_is_named(table, name, content, message):
    with pytest.raises(InputError, match=message):
        table(name, content)


def test_llava_conversations(table):
    turns = ["<image>\nWho?\nAnswer the question using a single word or phrase.", "me", "Why?", "so"]
    conversation = [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(turns)]
    records = [{"id": 1, "image": "a.jpg", "conversations": conversation}, {"id": 2, "conversations": conversation}]
    result = table("chat.json", json.dumps(records), "llava")
    assert [question[:3] for question in questions_of(result)] == [("1_0", "Who?", "me"), ("1_1", "Why?", "so")]
    assert len(result["train"][1]) == 1


def test_photos_as_people_save_them(tmp_path, out, scheduler):
    upright, turned = photo(), Image.Exif()
    turned[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=turned, quality=98)
    upright.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=98)
    upright.convert("P", dither=None, palette=Image.Palette.ADAPTIVE).save(tmp_path / "palette.png")
    upright.convert("RGBA").save(tmp_path / "png.jpg", "PNG")
    Image.fromarray(np.asarray(upright.convert("L")).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for name, size in {"dot.png": (1, 1), "thin.png": (900, 2), "huge.png": (8193, 1)}.items():
        upright.resize(size).save(tmp_path / name)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cmyk.jpg").read_bytes()[:-300])
    names = [*sorted(os.listdir(tmp_path)), "gone.jpg"]
    rows = [*([name, "What?", "x"] for name in names), ["dot.png", " ", "x"], ["dot.png", "a" * 8001, "x"]]
    (tmp_path / "t.csv").write_text(delimited([HEADER, *rows]))
    options = {"recipe": "small", "question_shifts": "none", "scheduler": scheduler, "progress": False}
    assert vqagen.build("table", tmp_path / "t.csv", out, **options)["counts"]["rows"] == 7 * 19
    skipped = [item["image_id"] for item in lines_of(out / "skipped.jsonl")]
    assert sorted(skipped) == ["cut.jpg", "dot.png", "dot.png", "gone.jpg", "huge.png"]
    for sample in vqagen.load(out, view="clean"):
        if sample["image_id"] not in ("dot.png", "thin.png"):
            difference = np.asarray(sample["image"].convert("L"), float) - np.asarray(upright.convert("L"))
            assert np.abs(difference).mean() < 4, sample["image_id"]


@pytest.mark.parametrize("form", ["saved", "parquet"])
def test_hugging_face_dataset_with_embedded_images(tmp_path, out, scheduler, form):
    features = datasets.Features(
        image=datasets.Image(), question=datasets.Value("string"), answer=datasets.ClassLabel(names=["no", "yes"])
    )
    columns = {"image": [photo(0), photo(1), photo(0)], "question": ["A?", "B?", "C?"], "answer": [1, 0, 0]}
    part, data = datasets.Dataset.from_dict(columns, features), tmp_path / "hf"
    if form == "saved":
        datasets.DatasetDict(train=part, validation=part).save_to_disk(data)
    else:
        for split in ("train", "validation"):
            part.to_parquet(data / f"data/{split}-00000-of-00001.parquet")
    options = {"image_shifts": "fog", "question_shifts": "none", "scheduler": scheduler, "progress": False}
    counts = vqagen.build("hf", data, out, split="val", **options)["counts"]
    assert (counts["photos"], counts["splits"]) == (2, {"validation": 3})
    a, c, b = rows_of(out)
    assert [(row["question"], row["answer"]) for row in (a, b, c)] == [("A?", "yes"), ("B?", "no"), ("C?", "no")]
    assert a["image"] == c["image"] != b["image"]
    assert Image.open(io.BytesIO(b["source_image"]["bytes"])).tobytes() == photo(1).tobytes()


def test_an_edited_hugging_face_folder_is_read_anew(tmp_path):
    (tmp_path / "README.md").write_text("---\nconfigs:\n- config_name: default\n  data_files: rows.parquet\n---\n")
    for answer in ("old", "new"):
        pq.write_table(pa.Table.from_pylist([RECORDS[0] | {"answer": answer}]), tmp_path / "rows.parquet")
        [only], _ = open_source("hf", str(tmp_path), None).read("train")
        assert only.questions[0].answer == answer


def test_a_package_registers_a_source_and_shifts(tmp_path, out):
    (tmp_path / "extras.py").write_text(
        "def rows(data): yield {'image': 'a.png', 'question': 'Who is it?', 'answer': 'me'}\n"
        "def negative(image, severity, rng): return 255 - image\n"
        "def polite(question, rng): return 'Please, ' + question\n"
    )
    (info := tmp_path / "extras-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extras\nVersion: 1.0\n")
    groups = {"sources": "rows", "image_shifts": "negative", "question_shifts": "polite"}
    (info / "entry_points.txt").write_text("".join(f"[vqagen.{g}]\n{n} = extras:{n}\n" for g, n in groups.items()))
    photo().save(tmp_path / "a.png")
    flags = [
        "--source=rows",
        f"--data={tmp_path}",
        f"--out={out}",
        "--image-shifts=negative",
        "--question-shifts=polite",
    ]
    flags += ["--set=guard.enabled=false", "--set=output.image_format=png"]
    result = run_vqagen("build", *flags, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    [sample] = vqagen.load(out)
    assert (sample["question"], sample["question_family"]) == ("Please, Who is it?", "custom")
    assert (np.asarray(sample["image"]) == 255 - np.asarray(photo())).all()


def test_a_huge_cell_is_read(table):
    result = table("t.csv", delimited([[*HEADER, "notes"], [*ROWS[0], "x" * 140_000], [*ROWS[2], ""]]))
    assert [len(question.metadata or "") > 140_000 for question in questions_of(result)] == [True, False]


@pytest.mark.parametrize(
    "cell", ["[" * 1200 + "]" * 1200, "[" * 150 + "'a'" + "]" * 150, "[{[1]}]", "[" + "-" * 9999 + "1]"]
)
def test_a_monstrous_list_of_answers_costs_only_its_row(table, cell):
    result = table(
        "t.csv", delimited([["image", "question", "answers"], ["a.jpg", "Who?", cell], ["a.jpg", "Why?", "so"]])
    )
    assert [question.text for question in questions_of(result)] == ["Why?"] and len(result["train"][1]) == 1


@pytest.mark.parametrize("field", ["answer_type", "question_type", "answer", "id", "image_id", "image", "question"])
def test_half_a_surrogate_pair_costs_only_its_row(tmp_path, out, scheduler, cli, field):
    photo().save(tmp_path / "a.jpg")
    (tmp_path / "t.json").write_text(json.dumps([RECORDS[0], RECORDS[2] | {field: "x\ud83d"}]))
    options = {"image_shifts": "fog", "question_shifts": "none", "scheduler": scheduler, "progress": False}
    assert vqagen.build("table", tmp_path / "t.json", out, **options)["counts"]["rows"] == 1
    assert "not valid Unicode" in lines_of(out / "skipped.jsonl")[0]["reason"]
    flags = [*as_source(tmp_path / "t.json"), f"--model={PERFECT}", f"--out={tmp_path}/p.jsonl"]
    assert " 1 new predictions" in cli("predict", *flags).out


def test_paths_through_a_link_lead_where_the_system_says(tmp_path):
    for folder, colour in (("disk", "red"), ("project", "blue")):
        (tmp_path / folder / "img").mkdir(parents=True)
        Image.new("RGB", (8, 8), colour).save(tmp_path / folder / "img/1.png")
    (tmp_path / "disk/ann").mkdir()
    (tmp_path / "project/ann").symlink_to("../disk/ann")
    for name, paths in (("ann/t.csv", ["../img/1.png"]), ("t.csv", ["ann/../img/1.png", "img/1.png"])):
        table = tmp_path / "project" / name
        table.write_text(delimited([HEADER, *([path, "Which?", "x"] for path in paths)]))
        photos, _ = open_source("table", str(table), None).read("train")
        assert len(photos) == len(paths)
        assert all(os.path.samefile(each.location.url, table.parent / each.file_name) for each in photos)
