"""`trainreel export`: the suffix picks what is written. Only what needs torch loads it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

from trainreel.cli.printing import print_export, print_written
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export import tensorboard
from trainreel.engine.export.formats import TITLES
from trainreel.engine.export.recipe import export_recipe
from trainreel.engine.settings.recipe_files import RECIPE_SUFFIXES


def export_in_terminal(
    path: Path, run: int | None, out: Path, weights: Literal["best", "last"] | None, *, trust_code: bool, as_json: bool
) -> None:
    reel = Reel(path)
    suffix = tensorboard.SUFFIX if out.is_dir() and not out.suffix else out.suffix.lower()
    if suffix in (*RECIPE_SUFFIXES, tensorboard.SUFFIX):
        if weights:
            raise InputError(f"{out.name} would hold the whole run, and no weights. Leave --weights out.")
        is_recipe = suffix in RECIPE_SUFFIXES
        written = export_recipe(reel.run(run), out) if is_recipe else tensorboard.export_events(reel, run, out)
        print_written(written, as_json)
    elif suffix in (".html", ".htm"):
        from trainreel.cli.training import terminal_builder
        from trainreel.engine.export.report import export_report

        with terminal_builder(trust_code) as builder:
            written = export_report(builder, reel, run, out, weights)
        print_written(written, as_json)
    elif suffix not in TITLES:
        known = listing([*TITLES, *RECIPE_SUFFIXES, ".html", tensorboard.SUFFIX], "or")
        raise InputError(f"{out.name} has no suffix that Trainreel exports to. Use {known}.")
    else:
        from trainreel.engine.export.exporting import export_weights

        with redirect_stdout(sys.stderr):
            exported = export_weights(reel, run, out, weights, trust_code=trust_code)
        print_export(exported, as_json)
