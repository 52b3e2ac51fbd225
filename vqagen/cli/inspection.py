import json

import typer

from vqagen.cli.options import AsJson, Out


def status(out: Out, as_json: AsJson = False) -> None:
    """Show how far a build has come. Safe while it runs."""
    from rich.filesize import decimal

    from vqagen.dataset import inspection

    found = inspection.status(out)
    line = (
        f"{found['state']}: {found['shards']:,} of {found['planned_shards']:,} shards, "
        f"{found['rows']:,} of {found['planned_rows']:,} planned rows, {decimal(found['bytes'])}"
    )
    stages = [f"  {name}: {s['done']:,} of {s['total']:,} {s['unit']}" for name, s in found["stages"].items()]
    print(json.dumps(found) if as_json else "\n".join([line, *stages]))


def verify(out: Out, as_json: AsJson = False) -> None:
    """Check each shard's checksum, row count and schema. The next build remakes those that fail."""
    from vqagen.dataset import inspection

    found = inspection.verify(out)
    if as_json:
        print(json.dumps(found))
    elif found["ok"]:
        print(f"ok: {found['shards']:,} shards, {found['rows']:,} rows")
    else:
        print("\n".join(found["problems"]))
        if found["damaged"]:
            print("Run the same vqagen build again to remake the damaged shards.")
    raise typer.Exit(0 if found["ok"] else 1)
