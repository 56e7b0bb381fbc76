"""The manual is complete, its links lead somewhere, and its commands exist."""

import re
import subprocess
import sys

import pytest

from tests import command_reference
from tests.command_reference import COMMANDS
from tests.docs.manual import PAGES, ROOT, shell_steps, text_of


def prose_of(name):
    return re.sub(r"```.*?```", "", text_of(name), flags=re.DOTALL)


def anchors_of(name):
    headings = re.findall(r"^#+ (.*)", prose_of(name), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_is_what_the_docstrings_say():
    stale = [path.name for path, text in command_reference.pages() if text_of(path.name) != text]
    assert not stale, "Rewrite it: python -m tests.command_reference"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_explained_outside_the_reference(command):
    assert any(f"sensebase {command}" in text_of(name) for name in PAGES if name != "commands.md")


def test_the_index_leads_to_every_page():
    linked = re.findall(r"([\w-]+\.md)\)", text_of("index.md"))
    assert {"README.md", "index.md", *linked} == set(PAGES)


def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    assert "sense space" in (tmp_path / "search" / "search_index.json").read_text("utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(name)):
        path = PAGES[name].parent / (target or name)
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path.name), f"{target}#{anchor}"


@pytest.mark.parametrize("name", [name for name in PAGES if "```sh" in text_of(name)])
def test_every_command_shown_is_accepted(name, tmp_path, monkeypatch):
    """Also those that cannot run here, for want of a download, a GPU or a cluster."""
    monkeypatch.chdir(tmp_path)
    for (program, *words), _ in shell_steps(text_of(name)):
        if program == "sensebase":
            length = 1 if words[0] in COMMANDS else 2
            command = " ".join(words[:length])
            COMMANDS[command].make_context(command, words[length:])
