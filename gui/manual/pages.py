"""Reading the manual's Markdown: a page as HTML, the contents, and a search of its sections."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from trainreel.manual import FOLDER

CONTENTS = "index.md"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_WORTH_OF_A_TITLE = 20
"""A word in a section's title counts as this many in its text."""


@dataclass(frozen=True)
class Section:
    """The text under one heading of a page."""

    link: str
    title: str
    page_title: str
    text: str


def anchor_of(title: str) -> str:
    """Return the name by which a link finds a heading, spelled as GitHub does."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def html_of(page: str) -> str:
    """Return a page, such as `window.md`, as the HTML that Qt's text widgets understand."""
    tokens = _MARKDOWN.parse((FOLDER / page).read_text(encoding="utf-8"))
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", anchor_of(following.content))
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def contents() -> dict[str, dict[str, str]]:
    """Return the manual's parts, each with its pages' titles by their file names."""
    listed = re.compile(r"^\| \[(.+?)\]\((.+?)\)", re.MULTILINE)
    parts = {part.title: {page: title for title, page in listed.findall(part.text)} for part in _sections(CONTENTS)}
    return {title: pages for title, pages in parts.items() if pages}


def search(query: str) -> list[Section]:
    """Return the sections that have every word of the query. Those that say most about it come first.

    Spaces and hyphens in the manual do not count, so "rollback" finds "roll back".
    """
    words = query.casefold().replace("-", "").split()

    def worth(section: Section) -> int:
        title, text = (re.sub(r"[ -]", "", part.casefold()) for part in (section.title, section.text))
        return min((_WORTH_OF_A_TITLE * (word in title) + text.count(word) for word in words), default=0)

    sections = [section for pages in contents().values() for page in pages for section in _sections(page)]
    return sorted(filter(worth, sections), key=worth, reverse=True)


@cache
def _sections(page: str) -> list[Section]:
    text = (FOLDER / page).read_text(encoding="utf-8")
    lines, tokens = text.splitlines(), _MARKDOWN.parse(text)
    headings = [
        (token.map[0], following.content)
        for token, following in pairwise(tokens)
        if token.type == "heading_open" and token.map
    ]
    ends = [start for start, _ in headings[1:]] + [len(lines)]
    page_title = headings[0][1]
    return [
        Section(f"{page}#{anchor_of(title)}", title.replace("`", ""), page_title, "\n".join(lines[start:end]))
        for (start, title), end in zip(headings, ends, strict=True)
    ]
