"""Each benchmark's layout, about plain photos, so that a model which sees colour can be perfect on it."""

import base64
import csv
import io
import json
import re
from string import ascii_uppercase as LETTERS

import datasets
from PIL import Image

from tests.colours import QUESTION, colour_of

SHOWN = ["red", "green", "blue", "yellow"]
OPTIONS = ["green", "yellow", "red", "blue"]
HINT = "The photo is plain."
VALUES = {"red": "100", "green": "-5", "blue": "12%", "yellow": "Chile"}
CHART_QUESTION = "What is the largest bar's value?"


def letter(colour):
    return LETTERS[OPTIONS.index(colour)]


def picture(colour):
    return Image.new("RGB", (40, 40), colour)


def file_of(colour, kind="PNG"):
    picture(colour).save(file := io.BytesIO(), kind)
    return file.getvalue()


def in_base64(colour):
    return base64.b64encode(file_of(colour)).decode()


def right_reply(image, text):
    """It knows the letter only if it is shown the options."""
    colour = colour_of(image)
    if option := re.search(rf"^([A-Z])\. {colour}$", text, re.MULTILINE):
        return f"{option[1]}. {colour}"
    if "bar's value" in text:
        return {"red": "102"}.get(colour, VALUES[colour])
    if thing := re.search(r"a (\w+) wall", text):
        return "Yes." if thing[1] == colour else "No, there is not."
    return colour.capitalize()


def perfect(images, questions):
    return list(map(right_reply, images, questions))


def empty(images, questions):
    return [""] * len(questions)


def wrong(images, questions):
    replies = []
    for reply in perfect(images, questions):
        if re.match(r"[A-D]\. ", reply):
            replies.append("B" if reply[0] == "A" else "A")
        else:
            replies.append({"Yes.": "No.", "No, there is not.": "Yes", "-5": "5", "102": "106"}.get(reply, "purple"))
    return replies


def always_a(images, questions):
    return ["A"] * len(questions)


def write_tsv(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        names = list(dict.fromkeys(name for row in rows for name in row))
        writer = csv.DictWriter(file, names, **{"delimiter": "\t", "quoting": csv.QUOTE_ALL} | options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def kit_rows(rotations=1):
    rows = []
    for number, colour in enumerate(SHOWN):
        for turn in range(rotations):
            options = OPTIONS[turn:] + OPTIONS[:turn]
            rows.append(
                {"index": number + turn * 10**6, "question": QUESTION, "hint": f"{HINT}\nLook well.", "split": "dev"}
                | dict(zip(LETTERS, options, strict=False))
                | {"answer": LETTERS[options.index(colour)], "image": number if turn else in_base64(colour)}
            )
    return rows


def hub(folder, rows, split="test", **features):
    """As the Hub keeps a dataset. A column whose name starts with image holds colours."""
    images = [name for name in rows[0] if re.fullmatch(r"image(_\d)?", name)]
    rows = [row | {name: row[name] and {"bytes": file_of(row[name]), "path": None} for name in images} for row in rows]
    part = datasets.Dataset.from_list(rows)
    for name, feature in (dict.fromkeys(images, datasets.Image()) | features).items():
        part = part.cast_column(name, feature)
    part.to_parquet(folder / f"data/{split}-00000-of-00001.parquet")
    return "hf", folder


def each_colour(row_of):
    return [{"image": colour, "question": QUESTION} | row_of(number, colour) for number, colour in enumerate(SHOWN)]


def saved(folder, names, kind="PNG"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, colour in zip(names, SHOWN, strict=True):
        (folder / name).write_bytes(file_of(colour, kind))


def kit(root):
    return "vlmevalkit", write_tsv(root / "MMBench_DEV_EN.tsv", kit_rows(rotations=4))


def kit_with_paths(root):
    saved(root / "images", [f"{colour}.png" for colour in SHOWN])
    rows = [row | {"image_path": f"images/{colour}.png"} for row, colour in zip(kit_rows(), SHOWN, strict=True)]
    return "vlmevalkit", write_tsv(root / "own.tsv", [{k: v for k, v in row.items() if k != "image"} for row in rows])


def kit_documents(root):
    rows = each_colour(lambda n, colour: {"index": n, "image": in_base64(colour), "answer": str([colour, "it's so"])})
    return "vlmevalkit", write_tsv(root / "DocVQA_VAL.tsv", rows)


def mmbench(root):
    rows = [row | {"image": SHOWN[row["index"] % 10**6], "hint": "nan", "E": "nan"} for row in kit_rows(rotations=4)]
    return hub(root / "MMBench", rows, "dev")


def mmstar(root):
    inline = [
        f"{QUESTION}\nOptions: A: green, B: yellow, C: red, D: blue",
        f"Hint: {HINT}\nQuestion: {QUESTION}\nChoices:\n(A) green\n(B) yellow\n(C) red\n(D) blue",
    ]
    rows = each_colour(lambda n, c: {"index": n, "question": inline[n % 2], "answer": letter(c), "category": "math"})
    return hub(root / "MMStar", rows, "val")


def realworldqa(root):
    options = "\nA. green\nB. yellow\nC. red\nD. blue\n"
    chosen = f"{QUESTION}{options}Please answer directly with only the letter of the correct option and nothing else."
    written = f"{QUESTION}\nPlease answer directly with a single word or number."
    rows = each_colour(
        lambda n, c: {"question": chosen, "answer": letter(c)} if n else {"question": written, "answer": c}
    )
    return hub(root / "RealWorldQA", rows)


def mmmu(root):
    rows = [
        {"id": f"validation_Art_{n}", "question": f"<image 1> {QUESTION}", "image_1": colour, "image_2": None}
        | (
            {"options": str(OPTIONS), "answer": letter(colour)}
            if n
            else {"options": "[]", "answer": "['red', 'rouge']"}
        )
        for n, colour in enumerate(SHOWN)
    ]
    return hub(root / "MMMU", [*rows, rows[1] | {"id": "two", "image_2": "red"}], "validation")


def scienceqa(root):
    rows = each_colour(lambda n, colour: {"choices": OPTIONS, "answer": OPTIONS.index(colour), "hint": HINT})
    return hub(root / "ScienceQA", [*rows, rows[0] | {"image": None}])


def ai2d(root):
    return hub(root / "ai2d", each_colour(lambda n, colour: {"options": OPTIONS, "answer": str(OPTIONS.index(colour))}))


def aokvqa(root):
    def row_of(number, colour):
        fields = {"question_id": f"q{number}", "choices": OPTIONS, "direct_answers": str([colour] * 10)}
        return fields | {"correct_choice_idx": OPTIONS.index(colour)}

    return hub(root / "A-OKVQA", each_colour(row_of), "validation")


def _pope_row(number, colour):
    return {"question": "Is there a red wall in the image?", "answer": "yes" if colour == "red" else "no"}


def pope_on_hub(root):
    return hub(root / "POPE", each_colour(lambda n, c: _pope_row(n, c) | {"id": str(n), "question_id": "1"}))


def pope(root):
    names = [f"COCO_val2014_{number:012d}.jpg" for number in range(4)]
    saved(root / "val2014", names, "JPEG")
    rows = each_colour(_pope_row)
    lines = [
        {"question_id": n, "image": names[n], "text": row["question"], "label": row["answer"]}
        for n, row in enumerate(rows)
    ]
    (root / "coco_pope_random.json").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return "pope", root


def textvqa_on_hub(root):
    return hub(root / "textvqa", each_colour(lambda n, c: {"question_id": n, "answers": [c] * 10}), "validation")


def textvqa(root):
    saved(root / "train_images", [f"{colour}.jpg" for colour in SHOWN], "JPEG")
    data = each_colour(lambda n, colour: {"question_id": n, "image_id": colour, "answers": [colour] * 10})
    (root / "TextVQA_0.5.1_val.json").write_text(json.dumps({"data": data}))
    return "textvqa", root


def chartqa_on_hub(root):
    rows = each_colour(lambda n, colour: {"question": CHART_QUESTION, "answer": VALUES[colour], "type": "human_test"})
    return hub(root / "ChartQA", rows)


def chartqa(root):
    saved(root / "test/png", [f"{n}.png" for n in range(4)])
    # Another split's charts of the same names must not be taken.
    saved(root / "a/png", [f"{n}.png" for n in reversed(range(4))])
    rows = [{"imgname": f"{n}.png", "query": CHART_QUESTION, "label": VALUES[c]} for n, c in enumerate(SHOWN)]
    (root / "test/test_human.json").write_text(json.dumps(rows[:2]))
    (root / "test/test_augmented.json").write_text(json.dumps(rows[2:]))
    return "chartqa", root


def docvqa_on_hub(root):
    rows = each_colour(lambda n, colour: {"questionId": str(n), "answers": [colour, "aa", "bb", "cc"]})
    return hub(root / "DocVQA", rows, "validation")


def docvqa(root):
    saved(root / "documents", [f"{colour}.png" for colour in SHOWN])
    data = each_colour(lambda n, c: {"questionId": n, "image": f"documents/{c}.png", "answers": ["aa", "bb", "cc", c]})
    (root / "val_v1.0_withQT.json").write_text(json.dumps({"data": data}))
    return "docvqa", root


def gqa_on_hub(root):
    folder, card = root / "GQA", "---\nconfigs:\n"
    parts = {
        "instructions": [{"id": str(n), "imageId": c, "question": QUESTION, "answer": c} for n, c in enumerate(SHOWN)],
        "images": [{"id": colour, "image": colour} for colour in reversed(SHOWN)],
    }
    for kind, rows in parts.items():
        hub(folder / kind, rows, "testdev")
        card += f"- config_name: testdev_balanced_{kind}\n  data_files:\n  - split: testdev\n    path: {kind}/data/*\n"
    (folder / "README.md").write_text(f"{card}---\n")
    return "hf", folder


LAYOUTS = {
    kit: "choice",
    kit_with_paths: "choice",
    kit_documents: "anls",
    mmbench: "choice",
    mmstar: "choice",
    realworldqa: "choice",
    mmmu: "choice",
    scienceqa: "choice",
    ai2d: "choice",
    aokvqa: "choice",
    pope_on_hub: "pope",
    pope: "pope",
    textvqa_on_hub: "vqa",
    textvqa: "vqa",
    chartqa_on_hub: "relaxed",
    chartqa: "relaxed",
    docvqa_on_hub: "anls",
    docvqa: "anls",
    gqa_on_hub: "exact",
}
