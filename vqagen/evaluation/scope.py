"""Words for what a score is of, so that a table or a figure says it wherever it is copied."""

from vqagen.evaluation.report import ModelReport, RankedShift, faulty_rows


def metric_words(report: ModelReport) -> str:
    with_options, words = report["questions_with_options"], [str(report["metric"])]
    if report["metric"] == "choice" and with_options < report["questions"]:
        words.append(f"exact for the {report['questions'] - with_options:,} questions without options")
    elif report["metric"] != "choice" and with_options:
        words.append(f"choice for the {with_options:,} questions with options")
    return ", ".join([*words, *["circular"] * report["circular"]])


def scope_words(report: ModelReport) -> str:
    words = [f"{report['questions']:,} questions of {', '.join(report['splits'])}"]
    if report["metric"] == "vqa":
        words.append(f"{report['mode']} rules")
    if report["excluded_rows"]:
        words.append(f"less {report['excluded_rows']:,} excluded rows")
    filters = report["filters"]
    chosen = {"image": filters["image_shifts"], "question": filters["question_shifts"]}
    words += [f"{side}s only under {' and '.join(names)}" for side, names in chosen.items() if names]
    if filters["skip_risky"]:
        words.append("without risky rows")
    return ", ".join(words)


def missing_words(models: list[ModelReport]) -> tuple[str, ...]:
    """A row that is missing both clean and shifted drops by nothing, so an unfinished file would look robust."""
    counts = {model["name"]: faulty_rows(model, "missing") for model in models}
    return tuple(f"{name} lacks {count:,} of its rows, which score 0." for name, count in counts.items() if count)


def ranking_words(ranking: list[RankedShift]) -> list[str]:
    sentences = []
    if sides := " and ".join(sorted({ranked["side"] for ranked in ranking if ranked["view"] == "joint"})):
        sentences.append(f"The {sides} shifts are scored in the joint view, so the other side is shifted too.")
    if any(ranked["is_rare"] for ranked in ranking):
        sentences.append("Shifts with very few photos come last.")
    return sentences
