"""Every page's examples run, in their order and beside a copy of problems/, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpusolve.cli import main

ROOT = Path(__file__).parents[1]
EXTENDING = ROOT / "docs/architecture.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NAMED_FILE = re.compile(r"(?:#|//) ((?:gpusolve|csrc)/\S+)\n(.*)", re.DOTALL)
# These install, run the tests or the benchmarks, or need several GPUs.
NOT_RUN = re.compile(r"(\w+=\S+ )?(\./run (?!gpusolve)|pip |torchrun )")


def examples_of(page):
    return FENCE.findall(page.read_text(encoding="utf-8"))


def run_commands(script, capsys):
    for line in script.replace("\\\n", "").splitlines():
        if NOT_RUN.match(line):
            continue
        command, _, saved = line.removeprefix("./run ").partition(" > ")
        program, *arguments = shlex.split(command, comments=True)
        assert program == "gpusolve", line
        capsys.readouterr()
        assert main(arguments) == 0, (line, capsys.readouterr())
        if saved:
            Path(saved).write_text(capsys.readouterr().out)


def patched(text, diff):
    lines = diff.splitlines()
    old, new = ("\n".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    assert text.count(old) == 1, old
    return text.replace(old, new)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def scratch(monkeypatch, tmp_path):
    shutil.copytree(ROOT / "problems", tmp_path / "problems")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != EXTENDING and examples_of(page)], ids=lambda page: page.stem
)
def test_the_examples_run(page, scratch, capsys):
    names = {}
    for language, example in examples_of(page):
        if language == "python":
            exec(example, names)
        elif language == "sh":
            run_commands(example, capsys)
        elif language == "toml":
            Path("problems/example.toml").write_text(example, encoding="utf-8")
            run_commands("gpusolve solve problems/example.toml", capsys)
        else:
            assert language == "text"


@pytest.mark.process
def test_the_extensions_work_in_a_copy_of_the_source(scratch):
    for folder in ("gpusolve", "csrc"):
        shutil.copytree(ROOT / folder, folder)
    program = []
    for language, example in examples_of(EXTENDING):
        if named := NAMED_FILE.match(example):
            path, text = Path(named[1]), named[2]
            edited = patched(path.read_text(encoding="utf-8"), text) if language == "diff" else text
            path.write_text(edited, encoding="utf-8")
        elif language == "python":
            program.append(example)
    assert program
    environment = os.environ | {"PYTHONPATH": str(scratch)}
    finished = subprocess.run(
        [sys.executable, "-c", "\n".join(program)], env=environment, capture_output=True
    )
    assert finished.returncode == 0, finished.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"]({page.relative_to(ROOT)}) |" not in readme] == []
