"""CSV whose text stays text when a spreadsheet opens it."""

from __future__ import annotations

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from boostgate.data.columns import is_text

# A spreadsheet takes these for the start of a formula. A signed number is no formula, and stays as it is.
_FORMULA = r"^(?:[\t\r]|\s*[-=+@＝＋－＠])"  # noqa: RUF001
_SIGNED_NUMBER = r"^[-+](?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?$"


def write_csv(table: pa.Table, file: BinaryIO, header: bool = True) -> None:
    """UTF-8, with quotes only where they are needed, and numbers that read back exactly."""
    if header:
        write_csv(
            pa.table([[name] for name in table.column_names], names=table.column_names), file, header=False
        )
    if not table.num_rows:
        return
    cells = [_cells(column.combine_chunks()) for column in table.columns]
    if len(cells) == 1:  # an empty line would be no row
        cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
    lines = pc.binary_join_element_wise(*cells, ",")
    file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
    file.write(b"\n")


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string()).fill_null("")
    if is_text(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        texts = column.cast(pa.string()).fill_null("")
    else:
        texts = pa.array(["" if value is None else str(value) for value in column.to_pylist()], pa.string())
    risky = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _SIGNED_NUMBER)
    )
    if risky.true_count:
        texts = pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
    # Semicolons and tabs too, at which a spreadsheet in another locale would start a new cell.
    needs_quotes = pc.match_substring_regex(texts, '[",;\t\r\n]')
    if needs_quotes.true_count:
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    return texts
