"""The window asks before it downloads a model that a recipe names."""

from pathlib import Path

import made_up_timm
from samples import image_folders

from trainreel.engine.settings.tuned.images import BACKBONE
from trainreel.gui.dialogs.consent import ConsentDialog

OFFER = "Use a pretrained network"


def test_a_recipes_pretrained_model_waits_for_consent(launch, monkeypatch):
    timm = made_up_timm.install(monkeypatch)
    image_folders()
    Path("r.toml").write_text('[data]\npath = "pictures"\n[model]\nsource = "vit"\n[stop]\nmax_steps = 2')
    app = launch()
    app.drop("r.toml")
    app.settle()
    app.press("start")
    app.settle()
    dialog = app.window.findChild(ConsentDialog)
    assert (dialog.windowTitle(), timm.downloads) == ("Download this model?", [])
    app.click(dialog.agree)
    app.settle()
    assert (app.steps, timm.downloads) == (2, ["vit"])


def test_few_images_get_an_offer_that_is_taken_only_with_consent(launch, monkeypatch):
    timm = made_up_timm.install(monkeypatch)
    app = launch()
    app.drop(image_folders(size=(16, 16)), {"training.preset": "tuned", "stop.max_steps": 2})
    panel = app.window.data
    app.until(lambda: OFFER in panel.findings.remedies)
    app.click(panel.findings.remedies[OFFER])
    app.dialog().reject()
    assert app.session.draft.recipe.model.source is None
    app.click(panel.findings.remedies[OFFER])
    app.click(app.dialog().agree)
    app.settle()
    assert (OFFER in panel.findings.remedies, timm.downloads) == (False, [])
    app.press("start")
    app.settle()
    assert (app.steps, timm.downloads) == (2, [BACKBONE])
