"""Two or three made-up records in each published layout."""

import json

from tests.sources import photo

COCO_7, COCO_8 = "val2014/COCO_val2014_000000000007.jpg", "train2014/COCO_train2014_000000000008.jpg"


def vqa(questions_name, annotations_name, records, bare=False):
    """Each record is its question's fields, with `answers` and perhaps `multiple_choice_answer`."""
    questions = [{k: v for k, v in record.items() if "answer" not in k} for record in records]
    annotations = [
        {k: v for k, v in record.items() if k != "question"} | {"answers": [{"answer": a} for a in record["answers"]]}
        for record in records
    ]
    if bare:
        return {questions_name: questions, annotations_name: annotations}
    return {questions_name: {"questions": questions}, annotations_name: {"annotations": annotations}}


def record(question_id, answer, image_id=7, **fields):
    return {"question_id": question_id, "image_id": image_id, "question": "What?", "answers": [answer] * 10} | fields


def gqa(answer, **fields):
    return {"question": "What?", "imageId": "n1", "answer": answer, "isBalanced": True, "semantic": []} | fields


def edited(question_id, edit, answer, **fields):
    return record(question_id, answer, f"000000000007_{edit:012d}", **fields)


def introspected(answer, *subs):
    parts = [{"pred_q_type": "reasoning", "sub_qa": [{"sub_question": q, "sub_answer": a}]} for q, a in subs]
    return {"image_id": 7, "reasoning_question": "Why?", "reasoning_answer_most_common": answer, "introspect": parts}


V2_VAL = "v2_OpenEnded_mscoco_val2014_questions.json", "v2_mscoco_val2014_annotations.json"
LOL = [
    {"img_id": COCO_7[8:-4], "sent": "A and B?", "label": label, "question_id": 5}
    for label in ({"no": 1}, {"yes": 0.9})
]
CLEVR = {"question_index": 0, "question": "What?", "program": [{"function": "count", "inputs": []}]}
PAIR = {"qa_id": 9, "image_id": 4, "question": "What?", "answer": "Wood."}
SAMPLES = {
    "vqa_v1": vqa("OpenEnded_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json", [record(70, "cat")]),
    "vqa_abstract": {"abstract_v002_val2015_000000000007.png": None}
    | vqa(
        "OpenEnded_abstract_v002_val2015_questions.json", "abstract_v002_val2015_annotations.json", [record(70, "cat")]
    ),
    "vqa_cp_v2": vqa(
        "vqacp_v2_test_questions.json",
        "vqacp_v2_test_annotations.json",
        [record(7000, "cat", coco_split="val2014"), record(8000, "dog", 8, coco_split="train2014")],
        bare=True,
    ),
    "vqa_rephrasings": vqa(
        "v2_OpenEnded_mscoco_valrep2014_humans_og_questions.json",
        "v2_mscoco_valrep2014_humans_og_annotations.json",
        [record(group, "cat") for group in (1, 2)]
        + [record(group * 10 + n, "cat", rephrasing_of=group) for group in (1, 2) for n in range(3)],
    ),
    "iv_vqa": dict.fromkeys(f"edited/COCO_val2014_000000000007_{edit:012d}.jpg" for edit in (1, 2))
    | vqa(*V2_VAL, [edited(number, edit, "cat") for number in (7000, 7001) for edit in (1, 2)]),
    "cv_vqa": dict.fromkeys(f"edited/COCO_val2014_000000000007_{edit:012d}.jpg" for edit in (1, 2, 3))
    | vqa(*V2_VAL, [edited(7000, edit, "2", multiple_choice_answer="3") for edit in (1, 2, 3)]),
    "vqa_lol_compose": {"minival_vqa_lol_varlen.json": LOL},
    "vqa_lol_supplement": {"minival_vqa_objcap_varlen.json": LOL},
    "vqa_introspect": {
        "VQAIntrospect_valv1.0.json": {
            "7000": introspected("yes", ("Is it?", "yea"), ("Is it?", "yea"), ("What?", "sand")),
            "7001": introspected("no", ("Is it?", "no")),
            "7002": introspected("no"),
        }
    },
    "gqa": {"images/n1.jpg": None, "testdev_balanced_questions.json": {"07": gqa("cat"), "7": gqa("dog")}},
    "gqa_ood": {
        "images/n1.jpg": None,
        "ood_val_head.json": {"1": gqa("cat"), "2": gqa("cat")},
        "ood_val_tail.json": {"3": gqa("dog"), "4": gqa("dog")},
    },
    "clevr": {f"images/{split}/CLEVR_{split}_000000.png": None for split in ("train", "val")}
    | {
        f"questions/CLEVR_{split}_questions.json": {
            "questions": [CLEVR | {"image_filename": f"CLEVR_{split}_000000.png", "answer": answer}]
        }
        for split, answer in (("train", 0), ("val", "cube"))
    },
    "vizwiz": {
        "val/VizWiz_val_00000001.jpg": None,
        "val.json": [{"image": "VizWiz_val_00000001.jpg", "question": "What?", "answers": [{"answer": "tea"}] * 10}],
    },
    "visual_genome": {"VG_100K_2/4.jpg": None, "question_answers.json": [{"qas": []}, {"qas": [PAIR, PAIR]}]},
    "visual7w": {"images/v7w_4.jpg": None, "dataset.json": {"images": [{"split": "test", "qa_pairs": [PAIR]}]}},
    "coco_qa": {
        f"{split}/{name}.txt": text
        for split, image_id, answer in (("train", "8", "seven"), ("test", "7", "two"))
        for name, text in {"questions": "how many\r\n", "answers": answer, "img_ids": image_id, "types": "1\n"}.items()
    },
}


def write_sample(name, folder):
    for path, content in ({COCO_7: None, COCO_8: None} | SAMPLES[name]).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            photo(len(path)).save(folder / path)
        else:
            (folder / path).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
