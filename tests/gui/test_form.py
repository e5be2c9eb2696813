import pytest
from PySide6.QtCore import QPoint
from samples import npz
from walking import faults_of

from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.forms.form import SettingsForm
from trainreel.gui.forms.plain_values import plain_text, typed_value

PINNED = [f"optimizer.{name}" for name in ("learning_rate", "rho", "epsilon", "momentum")]
PINNED += ["training.shuffle", "training.display_period"]
IN_VIEW = ["data.validation_fraction", "data.test_fraction", "data.split", "training.preset", "stop.max_epochs"]


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("model.hidden", (64, 64), "64, 64"),
        ("model.hidden", (), "none"),
        ("data.target", ("pm2.5",), "pm2.5"),
        ("data.inputs", ("2020", "weight, in kg"), '2020, "weight, in kg"'),
        ("data.missing", (-999.0, "n/a"), "-999, n/a"),
        ("data.missing", {"glucose": (0.0,), "age": (-1.0, "?")}, "glucose: 0; age: -1, ?"),
        ("model.args", {"width": 64, "norm": "layer"}, 'width = 64, norm = "layer"'),
        ("training.validation_period", {"every": "2 epoch", "after": "5 epoch"}, "every 2 epoch after 5 epoch"),
        ("training.validation_period", [10, 50], "at 10, 50"),
    ],
)
def test_a_value_is_shown_and_typed_without_brackets(key, value, text):
    setting = SETTINGS[key]
    assert plain_text(setting, value) == text
    assert setting.read(typed_value(setting, text)) == value


def test_the_main_settings_are_in_view_and_stay_where_they_are(app):
    app.drop(npz())
    form = SettingsForm(app.session)
    app.qtbot.addWidget(form)
    form.resize(300, 540)
    form.show()
    app.qtbot.waitExposed(form)

    def places(keys):
        app.qtbot.wait(1)
        editors = [form.fields[key].editor for key in keys]
        assert all(editor.visibleRegion().boundingRect() == editor.rect() for editor in editors)
        return [(editor.mapTo(form, QPoint()), editor.size()) for editor in editors]

    before = places(PINNED + IN_VIEW)
    for key, value in (("training.preset", "tuned"), (PINNED[0], 0.003), ("stop.max_epochs", 7)):
        app.session.draft.set({key: value})
        app.settle()
    assert places(PINNED + IN_VIEW) == before
    for section in form.sections.values():
        section.more.setChecked(True)
    form.reveal("stop.patience")
    assert places(PINNED) == before[: len(PINNED)]
    assert faults_of(form) == []


def test_a_wrong_value_is_explained_by_its_label(app):
    app.drop(npz())
    app.type("model.hidden", "wide")
    field = app.field("model.hidden")
    assert field.error.startswith("Hidden sizes must be")
    assert "such as 128, 64" in field.error
    app.type("model.hidden", "8, 4")
    assert (app.session.draft.recipe.model.hidden, field.error, field.editor.hasFocus()) == ((8, 4), "", True)
