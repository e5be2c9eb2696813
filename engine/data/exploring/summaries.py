"""What a column, an array or a text holds: its range, its missing values and its distribution, in its own units."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.exploring.ranges import read_ranges, rows_in, spread_over
from trainreel.engine.data.names import label_name
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.source import Source
from trainreel.engine.errors import listing

MOST_VALUES = 2_000_000
"""Of a column or an array with more, only a sample is read."""
_MOST_FILES = 256
_BINS = 30
_MOST_WHOLE_BINS = 40
_MOST_CATEGORIES = 200
_EXCERPT_TOKENS = 5000
_UNSEEN_TOKENS = {" ": "(space)", "\n": "(new line)", "\t": "(tab)"}


class Histogram(NamedTuple):
    """The count of values in each bin. The last bin includes its upper edge."""

    edges: Values
    counts: Values


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """The values of one column or array. Numbers and dates have a `histogram`, and texts have `commonest`."""

    rows: int
    rows_read: int
    """The rows that all the other numbers come from."""
    values: int
    missing: int = 0
    histogram: Histogram | None = None
    ends: tuple[str, str] | None = None
    """The lowest and the highest value, as text."""
    moments: tuple[float, float] | None = None
    """The mean and the sample's standard deviation. Dates have none."""
    commonest: tuple[tuple[str, int], ...] = ()
    different: int = 0
    unit: str = ""
    oddity: str = ""
    """What a column holds, if that matters more than its range."""

    @property
    def is_sample(self) -> bool:
        return self.rows_read < self.rows

    @property
    def range_text(self) -> str:
        if self.oddity:
            return self.oddity
        if self.ends is not None:
            low, high = self.ends
            return (f"always {low}" if low == high else f"{low} to {high}") + (f" {self.unit}" if self.unit else "")
        names = listing((name for name, _ in self.commonest), most=3)
        return f"{self.different:,} different values" if self.different > 3 else names or "no values"

    @property
    def sample_text(self) -> str:
        """Words that say how much was read, or "" if all was."""
        return f"Sampled: {self.rows_read:,} of {self.rows:,} rows" if self.is_sample else ""


def summarise(source: Source, name: str, part: int | None = None) -> Summary:
    """Summarise all the values of a column or an array, or only one `part` along the array's second axis."""
    array, rows = source.shards[0].arrays[name], rows_in(source, name)
    most = max(MOST_VALUES // max(array.width, 1), 1)
    ranges = spread_over(rows, min(most, _MOST_FILES) if source.file_rule and len(array.shape) > 2 else most)
    column = array.column
    if column is not None and column.holds == "dates" and (times := column.times()) is not None:
        return _of_dates(source, name, times)
    if column is not None and column.holds == "lists or bytes":  # whose cells are not read
        return Summary(rows=rows, rows_read=rows, values=rows, oddity=column.holds)
    values = read_ranges(source, name, ranges)
    if part is not None:
        values = values.reshape(len(values), array.shape[1], -1)[:, part]
    counted = Summary(rows=rows, rows_read=len(values), values=values.size, unit=column.unit if column else "")
    if column is not None and column.holds == "numbers mixed with text":
        counted = replace(counted, oddity=column.holds)
    return _of_numbers(counted, values.ravel()) if array.is_numeric else _of_texts(counted, values.ravel())


def summarise_text(data: PreparedData) -> Summary:
    """Return the counts of the training text's tokens."""
    vocabulary, tokens = data.description.preprocessing.vocabulary or (), data.tokens["train"]
    counts = np.zeros(len(vocabulary), np.int64)
    for start in range(0, len(tokens), MOST_VALUES):
        counts += np.bincount(tokens[start : start + MOST_VALUES], minlength=len(vocabulary))
    by_name = Counter({_UNSEEN_TOKENS.get(name, name): int(n) for name, n in zip(vocabulary, counts, strict=True) if n})
    counted = Summary(rows=len(tokens), rows_read=len(tokens), values=len(tokens))
    return _with_categories(counted, by_name)


def text_excerpt(data: PreparedData) -> str:
    """Return how the training text begins, as the model reads it."""
    preprocessing = data.description.preprocessing
    vocabulary = preprocessing.vocabulary or ()
    first = [vocabulary[token] for token in data.tokens["train"][:_EXCERPT_TOKENS].tolist()]
    return " ".join(first).replace("\n ", "\n") if preprocessing.tokens == "words" else "".join(first)


def number_text(value: float) -> str:
    """Return a number with six significant digits, or with all those of its whole part."""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}" if abs(value) >= 1e4 else f"{value:.6g}"


def _of_numbers(counted: Summary, values: Values) -> Summary:
    known = values.astype(np.float64)
    known = known[~np.isnan(known)]
    counted = replace(counted, missing=len(values) - len(known))
    if not len(known):
        return counted
    with np.errstate(all="ignore"):  # an infinite value has no deviation
        moments = float(known.mean()), float(known.std(ddof=1)) if len(known) > 1 else 0.0
    ends = number_text(known.min()), number_text(known.max())
    return replace(counted, histogram=_histogram(known), ends=ends, moments=moments)


def _of_dates(source: Source, name: str, times: Values) -> Summary:
    known = times[~np.isnan(times)]
    counted = Summary(rows=len(times), rows_read=len(times), values=len(times), missing=len(times) - len(known))
    if not len(known):
        return counted
    rows = int(np.nanargmin(times)), int(np.nanargmax(times))
    first, last = (str(read_ranges(source, name, [slice(row, row + 1)]).item()) for row in rows)
    return replace(counted, histogram=_histogram(known), ends=(first, last))


def _of_texts(counted: Summary, values: Values) -> Summary:
    counts: Counter[str] = Counter()
    for value, count in Counter(values.tolist()).items():
        counts[label_name(value)] += count
    missing = counts.pop("", 0)
    return _with_categories(replace(counted, missing=missing), counts)


def _with_categories(counted: Summary, counts: Counter[str]) -> Summary:
    return replace(counted, commonest=tuple(counts.most_common(_MOST_CATEGORIES)), different=len(counts))


def _histogram(known: Values) -> Histogram | None:
    """Bin the values whose range a float can hold. Whole numbers have equally many of them in each bin."""
    finite = known[np.abs(known) < 1e300]
    if not len(finite):
        return None
    low, high = float(finite.min()), float(finite.max())
    if low == high or (max(-low, high) < 2**52 and np.array_equal(finite, finite.round())):
        span = int(high - low) + 1
        width = 1 if span <= _MOST_WHOLE_BINS else -(-span // _BINS)
        edges = low - 0.5 + width * np.arange(-(-span // width) + 1, dtype=np.float64)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    return Histogram(edges, np.histogram(finite, edges)[0])
