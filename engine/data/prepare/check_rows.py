"""The rows on which an export is compared with its model: the run's own, or made-up ones if its data is gone."""

from contextlib import suppress

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.new_data import new_rows
from trainreel.engine.data.prepare.new_windows import every_window
from trainreel.engine.data.prepare.text import read_tokens
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.seeding import seeded
from trainreel.engine.errors import InputError
from trainreel.engine.progress import ignore_progress

_CHECK_ROWS = 32


def check_rows(preprocessing: Preprocessing, settings: Reading) -> tuple[Values, bool]:
    """Return at least two rows, as stored, to check an export on, and whether they are the data's or made up."""
    if settings.path is not None:
        with suppress(InputError):
            if preprocessing.tokens:
                tokens = read_tokens(settings, ignore_progress).tokens["train"][: _CHECK_ROWS * settings.window]
                return np.resize(tokens, (_CHECK_ROWS, settings.window)) % preprocessing.outputs, True
            rows = own_samples(preprocessing, settings)
            if preprocessing.windows:  # the first ones would be nearly alike
                chunks = rows.single_rows(np.unique(np.linspace(0, rows.rows - 1, _CHECK_ROWS, dtype=int)).tolist())
                return _with_holes(np.concatenate([*rows.read_inputs(chunks)]), preprocessing), True
            [stored] = rows.read_inputs(rows.chunks(_CHECK_ROWS, _CHECK_ROWS)[:1])
            return stored.repeat(2, axis=0) if len(stored) == 1 else stored, True
    if windows := preprocessing.windows:
        made_up = _made_up(preprocessing.by_row, _CHECK_ROWS * windows.history)
        return _with_holes(made_up.reshape(-1, *preprocessing.stored_shape), preprocessing), False
    return _made_up(preprocessing, _CHECK_ROWS), False


def own_samples(preprocessing: Preprocessing, settings: Reading) -> ConcatArrays:
    """Return the inputs of all the samples in a run's own data, which `settings` name."""
    new = new_rows(str(settings.path), preprocessing, settings.model_copy(update={"inputs": preprocessing.inputs}))
    if new.grid is None or preprocessing.windows is None:
        return new.rows
    return every_window(new.grid, new.rows, preprocessing.windows)[0]


def _with_holes(windows: Values, preprocessing: Preprocessing) -> Values:
    """Add copies of some windows that lack numbers here and there, at the start, at the end, and in a whole column."""
    copies = np.resize(windows, (4, *windows.shape[1:])).astype(np.result_type(windows, np.float32))
    history, columns = preprocessing.raw_shape
    numbers = copies[..., :columns]
    numbers[0, seeded(0, "trial").uniform(size=(history, columns)) < 0.3] = np.nan
    numbers[1, :-1] = numbers[2, 1:] = numbers[3, :, :1] = np.nan
    return np.concatenate([windows, copies])


def _made_up(preprocessing: Preprocessing, count: int) -> Values:
    """Return random rows within the range of the data."""
    random = seeded(0, "trial")
    if preprocessing.takes_integers:
        return random.randint(0, 2, (count, *preprocessing.stored_shape))
    channels_last = np.moveaxis(random.uniform(0, 1, (count, *preprocessing.input_shape)), 1, -1)
    in_units = channels_last * preprocessing.input_scaling.scale + preprocessing.input_scaling.offset
    stored: Values = np.moveaxis(in_units, -1, 1).transpose(0, *(np.argsort(preprocessing.transpose) + 1))
    if not preprocessing.categories:
        return stored
    one_hot = [np.eye(len(known))[random.randint(0, len(known), count)] for known in preprocessing.categories.values()]
    return np.hstack([stored[:, : preprocessing.raw_shape[0]], *one_hot])
