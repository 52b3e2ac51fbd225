import json
import time
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

import vqagen
from vqagen.cli.options import AsJson, Assignments, LLMModel, LLMUrl, Yes, parse_assignments

if TYPE_CHECKING:
    from vqagen.dataset.manifest import Manifest
    from vqagen.stages.estimate import Estimate

_SHIFTS = "Names, families or FILE.py:FUNCTION, separated by commas; all (the default) or none."
_FROM = "In place of --source: a release to make again, or a build. Shifts and severities are added to its own."
_PROTOCOL = (
    "unseen keeps some shifts for the splits other than train. "
    "changing_priors splits the questions anew, so that test has other answers than train."
)


def build(
    source: Annotated[
        str | None, Option(help="vqa_v2, sample, table, hf, vlmevalkit, docvqa ... See docs/sources.md.")
    ] = None,
    origin: Annotated[str | None, Option("--from", help=_FROM)] = None,
    data: Annotated[
        str | None, Option(help="The source's folder, file or URL. Without it, vqa_v2 is downloaded.")
    ] = None,
    out: Annotated[str, Option(help="The folder or URL to build in.")] = "vqagen-out",
    split: Annotated[str | None, Option(help="Such as train,val. Default: each labelled split present.")] = None,
    limit: Annotated[int | None, Option(help="Take only this many photos of each split, the first by id.")] = None,
    recipe: Annotated[str, Option(help="full, small (any CPU, no key), or a TOML file.")] = "full",
    assignments: Assignments = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    severity: Annotated[str | None, Option(help="Of image shifts, 1 to 5, or several: 1,3,5. Default: 3.")] = None,
    protocol: Annotated[str | None, Option(help=_PROTOCOL)] = None,
    image_shifts: Annotated[
        str | None, Option(help=f"{_SHIFTS} Families: corruption, style, geometry, removal. A+B stacks two.")
    ] = None,
    question_shifts: Annotated[
        str | None, Option(help=f"{_SHIFTS} Families: translation, persona, typing, logic.")
    ] = None,
    llm_url: LLMUrl = None,
    llm_model: LLMModel = None,
    workers: Annotated[int | None, Option(help="Local CPU workers; each GPU adds one. Default: one a core.")] = None,
    scheduler: Annotated[str | None, Option(help="Use the Dask cluster at this address.")] = None,
    shard_images: Annotated[int | None, Option(help="Photos in a shard. Default: 100.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate rows, disk, requests, tokens and cost.")] = False,
    strict: Annotated[
        bool, Option("--strict", help="Stop at a bad photo or question, instead of skipping it.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Delete the build in --out and start again.")] = False,
    allow_incomplete: Annotated[
        bool, Option("--allow-incomplete", help="With --from, leave out the photos that are missing or differ.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Build a dataset of paired shifts. Run the same command again to resume it."""
    started = time.monotonic()
    result = vqagen.build(
        source,
        data,
        out,
        from_=origin,
        allow_incomplete=allow_incomplete,
        split=split,
        limit=limit,
        recipe=recipe,
        settings=parse_assignments(assignments),
        seed=seed,
        severity=severity,
        protocol=protocol,
        image_shifts=image_shifts,
        question_shifts=question_shifts,
        llm_url=llm_url,
        llm_model=llm_model,
        workers=workers,
        scheduler=scheduler,
        shard_images=shard_images,
        dry_run=dry_run,
        strict=strict,
        yes=yes,
        overwrite=overwrite,
    )
    from vqagen.stages.estimate import describe_estimate

    if as_json:
        print(json.dumps(result, indent=1))
    elif dry_run:
        print(describe_estimate(cast("Estimate", result)))
    else:
        print("\n".join(_summary(cast("Manifest", result), out, time.monotonic() - started)))


def _rewrite_lines(manifest: "Manifest") -> list[str]:
    # A build that the first release completed has no such figures.
    strength = manifest["strength"]["shifts"] if "strength" in manifest else {}
    lines = [f"  {'Question shift':<35}accepted  wrappers  commonest opening  word distance  main rejects"]
    for shift, figures in manifest["acceptance"].items():
        measures = ""
        if shift in strength:
            measures = "{wrappers:>10.0%}{commonest_opening:>19.0%}{word_distance:>15.2f}".format(**strength[shift])
        reasons = ", ".join(f"{reason} {count}" for reason, count in list(figures["rejections"].items())[:2])
        lines.append(f"  {shift:<35}{figures['rate']:>8.0%}{measures:<44}  {reasons}".rstrip())
    if rewrites := sum(figures["rewrites"] for figures in strength.values()):
        lines.append(f"Distinct rewrites a question: {rewrites / manifest['counts']['questions']:.1f}.")
    return lines


def _declined_lines(manifest: "Manifest") -> list[str]:
    lines = []
    for shift, reasons in manifest.get("declined", {}).items():
        listed = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
        lines.append(f"  {shift}: {sum(reasons.values()):,} ({listed})")
    return ["Questions that a shift has left alone, and why:", *lines] if lines else []


def _prior_lines(manifest: "Manifest") -> list[str]:
    if "priors" not in manifest:
        return []
    measures = {
        "distance": "Distance from train's answers",
        "distance_within_types": "The same, within question types",
        "answers_in_train": "Labels that train has too",
        "commonest_answer_score": "Score of train's commonest answers",
    }
    val, test = manifest["priors"].values()
    heading = f"  {'Priors, in percent':<35}{'val (same)':>12}{'test (changed)':>16}"
    return [heading, *(f"  {words:<35}{val[key]:>12.1f}{test[key]:>16.1f}" for key, words in measures.items())]


def _summary(manifest: "Manifest", out: str, seconds: float) -> list[str]:
    from rich.filesize import decimal

    from vqagen.dataset.made_from import origin_lines

    counts, acceptance = manifest["counts"], manifest["acceptance"]
    splits = ", ".join(f"{split} {rows:,}" for split, rows in counts["splits"].items())
    lines = [
        f"{out}: {counts['rows']:,} rows ({splits}) from {counts['questions']:,} questions on {counts['photos']:,} "
        f"photos, {decimal(counts['bytes'])}, in {seconds:.0f} s."
    ]
    options = f" {counts['with_options']:,} questions have options." if counts.get("with_options") else ""
    lines.append(f"Metric: {manifest['source'].get('metric', 'vqa')}.{options}")
    if too_long := counts.get("not_rewritten"):
        lines.append(f"Questions that are too long to rewrite: {too_long:,}.")
    if acceptance:
        lines += _rewrite_lines(manifest)
        if unshifted := counts["question_shifts"].get("none"):
            lines.append(f"{unshifted:,} rows keep the source question, for want of a rewrite that suits them.")
    lines += _declined_lines(manifest) + _prior_lines(manifest)
    if risks := counts["answer_risks"]:
        lines.append("Rows with an answer_risk: " + ", ".join(f"{risk} {rows:,}" for risk, rows in risks.items()) + ".")
    if relabelled := counts.get("relabelled"):
        lines.append(f"Rows whose label a shift has changed: {relabelled:,}.")
    if counts["dropped_for_risk"]:
        lines.append(f"Rows dropped for their answer risk: {counts['dropped_for_risk']:,}.")
    if llm := manifest["llm"]:
        tokens = f"{llm['input_tokens']:,} tokens in and {llm['output_tokens']:,} out"
        lines.append(f"{llm['model']}: {llm['requests']:,} requests, {tokens}.")
    if "excluded" in manifest:
        lines.append(f"Excluded rows: {manifest['excluded']['rows']:,}, as {out}/exclusions.jsonl lists.")
    if "made_from" in manifest:
        lines += origin_lines(manifest["made_from"])
    if counts["skipped"]:
        lines.append(f"Skipped photos and questions: {counts['skipped']:,}, listed in {out}/skipped.jsonl.")
    return lines
