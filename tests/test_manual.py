"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from samples import ROOT
from thread_worker import use_thread_worker

from trainreel import read_summary
from trainreel.cli.main import main

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands_on(page):
    """Those that open the window, or need files of the reader's own, have `my-` in them, and are left out."""
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    return [line[1:] for line in lines if line[:1] == ["trainreel"] and not any("my-" in word for word in line)]


def links_on(page):
    """The path and the anchor of each link that is not to the web."""
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", list(filter(commands_on, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, capsys, monkeypatch):
    use_thread_worker(monkeypatch)
    for code in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code, encoding="utf-8")
    for arguments in commands_on(page):
        assert main(arguments) == 0, (arguments, capsys.readouterr().err)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_the_recipes_train(page):
    for text in blocks(page, "toml"):
        Path("recipe.toml").write_text(text, encoding="utf-8")
        assert (
            main(
                [
                    "train",
                    "recipe.toml",
                    "--out",
                    "a.reel",
                    "--set",
                    "data.path=example:digits",
                    "--set",
                    "stop.max_steps=3",
                ]
            )
            == 0
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in links_on(page):
        target = page.parent / path if path else page
        assert target.is_file(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_manual_links_to_nothing_outside_its_folder():
    """Only docs/ is installed, and the window shows it with no network."""
    assert [(page.name, path) for page in DOCS.glob("*.md") for path, _ in links_on(page) if ".." in path] == []


def test_the_contents_list_every_page():
    listed = {path for path, _ in links_on(DOCS / "index.md")}
    assert listed == {page.name for page in DOCS.glob("*.md")} - {"index.md"}


def test_the_watched_loop_runs():
    [code] = [block for block in blocks(DOCS / "watching.md", "python") if block.startswith("# loop.py")]
    Path("loop.py").write_text(code.replace("range(20)", "range(2)"), encoding="utf-8")
    runpy.run_path("loop.py")
    summary = read_summary("run.reel")
    assert (summary["steps"], summary["best_step"], summary["stop_reason"]) == (188, 188, "finished")
