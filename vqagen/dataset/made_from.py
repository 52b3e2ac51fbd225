"""In words, how a build compares with the one that it was made from."""

from vqagen.dataset.manifest import MadeFrom


def origin_lines(origin: MadeFrom) -> list[str]:
    added = f", with {', '.join(origin['added'])} added" if origin["added"] else ""
    photos = f"All {origin['photos']:,} photos match."
    if origin["unmatched_photos"]:
        photos = (
            f"{origin['unmatched_photos']:,} of {origin['photos']:,} photos are missing or wrong, and are left out."
        )
    lines = [f"Made from the {origin['kind']} {origin['name']}{added}. {photos}"]
    same, others = origin.get("same_images", 0), origin.get("other_images", {})
    if origin["kind"] == "build":
        return [*lines, "Its images and rewrites are reused as they are."]
    if not others:
        return [*lines, f"All {same:,} of its images came out the same, byte for byte."]
    differing = sum(others.values())
    listed = ", ".join(f"{shift} {count:,}" for shift, count in others.items())
    lines.append(f"{differing:,} of its {same + differing:,} images came out with other bytes: {listed}.")
    if versions := origin["other_libraries"]:
        changes = ", ".join(f"{name} is {each['now']} and was {each['then']}" for name, each in versions.items())
        return [*lines, f"Libraries differ: {changes}."]
    return [*lines, "Its libraries have the same versions, so the likely cause is another kind of CPU or GPU."]
