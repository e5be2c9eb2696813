import gc
import sys

import pytest

from trainreel.cli.loading import importing_torch


def test_the_collector_rests_during_the_import_and_runs_again_even_after_ctrl_c(monkeypatch):
    def interrupted_import():
        with importing_torch():
            assert not gc.isenabled()
            raise KeyboardInterrupt

    monkeypatch.delitem(sys.modules, "torch", raising=False)
    with pytest.raises(KeyboardInterrupt):
        interrupted_import()
    assert gc.isenabled()
