"""The numbers that the Data stage shows, against NumPy's."""

from pathlib import Path

import numpy as np
import pytest
from samples import hdf5, npz, prepared, prose

from trainreel.engine.data.exploring import summaries
from trainreel.engine.data.exploring.examples import examples_by_class
from trainreel.engine.data.exploring.pages import row_page
from trainreel.engine.data.exploring.summaries import summarise, summarise_text, text_excerpt
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.progress import ignore_progress


def source_of(path, **settings):
    return read_source(str(path), Reading(**settings))


def test_a_tables_columns_are_summarised_in_their_own_units():
    mass = (4000 + 500 * np.random.RandomState(0).randn(150)).round(2)
    lines = [f"{m},{n % 4},{['a', 'b', 'b', 'NA'][n % 4]},{28 - n % 28}/01/2024" for n, m in enumerate(mass)]
    lines[7], mass[7] = "-999,3,NA,", np.nan
    Path("t.csv").write_text("\n".join(["mass,legs,kind,day", *lines]))
    source = source_of("t.csv", missing=[-999])
    found, known = summarise(source, "mass"), mass[~np.isnan(mass)]
    assert (found.missing, found.is_sample, found.range_text) == (1, False, f"{known.min():g} to {known.max():g}")
    assert found.moments == pytest.approx((known.mean(), known.std(ddof=1)))
    assert found.histogram.counts.tolist() == np.histogram(known, 30)[0].tolist()
    assert summarise(source, "legs").histogram.counts.tolist() == [38, 38, 37, 37]
    kinds, days = summarise(source, "kind"), summarise(source, "day")
    assert (kinds.commonest, kinds.missing) == ((("b", 75), ("a", 38)), 37)
    assert (days.range_text, days.missing) == ("1/01/2024 to 28/01/2024", 1)
    page = row_page(source, 100)
    assert (page.numbers[::49], page.text(0, 0), row_page(source, 0).text(7, 0)) == ([102, 151], str(mass[100]), "")


@pytest.mark.parametrize("values", [[np.nan] * 2, [0.5] * 2, [1e20] * 2, [1, np.inf], [-1e308, 1e308], [0, 1e-320]])
def test_awkward_numbers_are_summarised_without_an_error(values):
    found = summarise(source_of(npz(x=np.array(values, float), y=np.arange(2))), "x")
    assert found.missing == np.isnan(values).sum()
    assert found.histogram is None or found.histogram.counts.sum() == np.isfinite(values).sum()


def test_large_data_is_sampled_from_end_to_end_through_all_its_files(monkeypatch):
    monkeypatch.setattr(summaries, "MOST_VALUES", 256)
    values = np.arange(2000.0).reshape(-1, 2)
    files = [hdf5(f"{n}.h5", x=part, y=part[:, 0]) for n, part in enumerate(np.split(values, [130]))]
    Path("list.txt").write_text("\n".join(map(str, files)))
    source = source_of("list.txt")
    found = summarise(source, "x", part=1)
    assert (found.range_text, found.rows_read, found.rows) == ("1 to 1999", 128, 1000)
    assert "128 of 1,000 rows" in found.sample_text
    assert row_page(source, 100).columns[0].tolist() == values[100:200, 0].tolist()


def test_each_class_shows_its_own_training_samples():
    labels = np.repeat([0, 1, 2], [30, 20, 10])
    data = prepared(npz(x=np.ones((60, 2, 9)) * labels[:, None, None], y=labels), {"data.scale": "none"})
    lines = examples_by_class(data, ignore_progress)
    assert [(line.name, line.rows) for line in lines] == [("0", 30), ("1", 20), ("2", 10)]
    assert [np.unique(line.samples).tolist() for line in lines] == [[0], [1], [2]]


def test_a_texts_characters_are_counted():
    data = prepared(path := prose(), {"data.window": 8})
    text = Path(path).read_text()[: data.description.rows["train"]]
    found, excerpt = summarise_text(data), text_excerpt(data)
    assert (excerpt, dict(found.commonest)["(space)"]) == (text[:5000], text.count(" "))
