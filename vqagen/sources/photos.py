"""Reading a source's photos, and telling a bad photo from a lost disk."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from vqagen.core.codec import MAX_FILE_BYTES, BadPhoto
from vqagen.core.errors import BuildStopped, first_line
from vqagen.core.hashing import content_digest
from vqagen.core.records import Location
from vqagen.sources.files import DAMAGED_ARCHIVE, read_bytes


def read_photo(location: Location | None, file_name: str) -> bytes:
    if location is None:
        raise BadPhoto("the file is missing")
    if location.size > MAX_FILE_BYTES:
        raise BadPhoto(f"the file is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    try:
        return read_bytes(location)
    except FileNotFoundError as error:
        if not location.size:
            raise BadPhoto("the file is a broken link") from error
        # It was there at planning, so the likelier cause is a lost mount, which must not thin the dataset.
        raise BuildStopped(
            f"A worker cannot find {file_name} at {location}. Check that it can reach --data."
        ) from error
    except DAMAGED_ARCHIVE as error:
        raise BadPhoto(first_line(error)) from error
    except PermissionError as error:
        if "://" in location.url:
            raise
        raise BadPhoto("no permission to read the file") from error


def photo_digests(locations: Mapping[str, Location | None]) -> dict[str, str]:
    """The SHA-256 of each photo that can be read, under its key."""

    def digest_of(location: Location | None) -> str | None:
        try:
            return content_digest(read_photo(location, str(location)))
        except BadPhoto:
            return None

    with ThreadPoolExecutor(16) as pool:
        found = zip(locations, pool.map(digest_of, locations.values()), strict=True)
        return {key: digest for key, digest in found if digest}
