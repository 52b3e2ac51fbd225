"""Options that several commands take."""

from typing import Annotated

import typer

from vqagen.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Out = Annotated[str, typer.Argument(help="A dataset's folder or URL.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
]
LLMUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint, such as http://localhost:8080/v1.")]
LLMModel = Annotated[str | None, typer.Option(help="The endpoint's model.")]
Yes = Annotated[bool, typer.Option("--yes", help="Agree to paid calls and large downloads without being asked.")]


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, and {key!r} has no value.")
        settings[key.strip()] = value.strip()
    return settings
