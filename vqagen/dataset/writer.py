"""Writing a shard in which each distinct image is stored once."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.dataset.schema import IMAGE, IMAGE_COLUMNS, Row

GROUP_ROWS = 100
# What a row group may take once a reader expands its repeats. The Hub's viewer refuses about 300 MB.
GROUP_EXPANDED_BYTES = 200_000_000


def expanded_bytes(rows: list[Row]) -> int:
    return sum(len(row[column]) for row in rows for column in IMAGE_COLUMNS)


def _image_column(files: list[bytes]) -> pa.ChunkedArray:
    """One chunk a row, so that repeats share memory."""
    chunks = {file: pa.array([{"bytes": file, "path": None}], IMAGE) for file in set(files)}
    return pa.chunked_array([chunks[file] for file in files], IMAGE)


class ShardWriter:
    """Parquet's dictionary removes repeats within a row group, so groups are cut between photos.

    A photo with too many rows for one group is cut between questions. Readers rely on a question never being cut.
    """

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        texts = [field.name for field in schema if field.name not in IMAGE_COLUMNS]
        lists = [name for name in texts if pa.types.is_list(schema.field(name).type)]
        scalars = [name for name in texts if name not in lists]
        self._schema = schema
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression=dict.fromkeys([*scalars, *(f"{name}.list.element" for name in lists)], "zstd"),
            write_statistics=scalars,
            dictionary_pagesize_limit=2**31 - 1,
        )
        self._rows: list[Row] = []

    def add_photo(self, rows_by_question: list[list[Row]]) -> None:
        """In these rows, the image columns hold the bytes of a file."""
        rows = [row for question_rows in rows_by_question for row in question_rows]
        if len(self._rows) + len(rows) > GROUP_ROWS or expanded_bytes(self._rows + rows) > GROUP_EXPANDED_BYTES:
            self._flush()
        size = expanded_bytes(self._rows)
        for question_rows in rows_by_question:
            size += expanded_bytes(question_rows)
            if size > GROUP_EXPANDED_BYTES:
                self._flush()
                size = expanded_bytes(question_rows)
            self._rows += question_rows

    def _flush(self) -> None:
        if self._rows:
            columns = {name: [row[name] for row in self._rows] for name in self._schema.names}
            images = {name: _image_column(columns[name]) for name in IMAGE_COLUMNS}
            self._writer.write_table(pa.table(columns | images, schema=self._schema), row_group_size=len(self._rows))
            self._rows = []

    def close(self) -> None:
        try:
            self._flush()
        finally:
            self._writer.close()
