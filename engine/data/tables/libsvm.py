"""The sparse text of libsvm and SVMlight: a label, and then index:value for each value that is not zero."""

import io
import re

import pyarrow as pa

from trainreel.engine.data.reading import Reading
from trainreel.engine.data.tables.file import TableFile
from trainreel.engine.data.tables.typed import Field, Table, check_size, numbers_of
from trainreel.engine.errors import as_input_error

SUFFIXES = (".libsvm", ".svm", ".svmlight")
_NUMBER = r"[-+]?[\d.]++(?:[eE][-+]?\d+)?"
_PAIR = rf"\s+[1-9]?\d*+:{_NUMBER}"
# Groups are atomic and not possessive, since before 3.11.5 Python matches `(...)*+` wrongly.
_LINE = re.compile(rf"\s*{_NUMBER}(?>(?:,{_NUMBER})*)(\s+qid:\d+)?(?P<pairs>(?>(?:{_PAIR})*))\s*(#.*)?\s*")
_CLOCK = re.compile(r"\s+\d\d?:[0-5]\d")


def is_libsvm(lines: list[str]) -> bool:
    matches = [_LINE.fullmatch(line) for line in lines[:100] if line.strip() and not line.startswith("#")]
    pairs = [match["pairs"] for match in matches if match]
    return len(pairs) >= 0.9 * len(matches) and any(some and not _CLOCK.fullmatch(some) for some in pairs)


def read(file: TableFile, settings: Reading) -> Table:
    from sklearn.datasets import load_svmlight_file  # it takes a second to import

    content, findings = file.utf8(settings)
    way_out = "Give each line one label, and index:value pairs in rising order."
    with as_input_error(f"{file.name} cannot be read as libsvm", way_out, ValueError, OverflowError):
        values, labels = load_svmlight_file(io.BytesIO(content), zero_based=True)
    first = 0 if values.nnz and values.indices.min() == 0 else 1
    check_size(len(labels), values.shape[1] - first + 1, file.name)
    columns = values.tocsc().toarray(order="F").T
    fields = [Field(f"x{index}", numbers_of(pa.array(columns[index]))) for index in range(first, len(columns))]
    label = Field("label", numbers_of(pa.array(labels)), role="target")
    lines = [number for number, line in enumerate(io.BytesIO(content), 1) if line.partition(b"#")[0].strip()]
    return Table([*fields, label], findings, lines=lines, is_sparse=True)
