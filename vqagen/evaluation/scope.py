"""Words for what a score is of, so that a table or a figure says it wherever it is copied."""

from vqagen.evaluation.report import ModelReport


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
    words += [f"only {' and '.join(names)}" for names in (filters["image_shifts"], filters["question_shifts"]) if names]
    if filters["skip_risky"]:
        words.append("without risky rows")
    return ", ".join(words)
