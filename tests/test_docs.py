"""The programs in the README, the manual and examples/ run as they are pasted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
PROGRAMS = {
    page: "\n".join(snippets)
    for page, text in PAGES.items()
    if (snippets := re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
}
TESTS = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/test_*.py"))


def output_of(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Notice" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PROGRAMS)
def test_the_snippets_of_a_page_run_and_print_what_they_say(page, tmp_path):
    # A file, since converting an `if` on a tensor needs the source.
    (tmp_path / "snippets.py").write_text(PROGRAMS[page], encoding="utf-8")
    printed = output_of("snippets.py", tmp_path).splitlines()
    lines = iter(printed)
    # What follows a colon is a remark.
    for promised in re.findall(r"print\(.*\)  # (.*?)(?:: .*)?$", PROGRAMS[page], re.MULTILINE):
        assert promised in lines, printed


@pytest.mark.parametrize(
    "name", [x.name for x in sorted(ROOT.glob("examples/*.py")) if f'"{x.name}"' not in TESTS]
)
def test_an_example_without_a_test_of_its_own_runs(name, tmp_path):
    output_of(ROOT / "examples" / name, tmp_path)


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md"])
def test_links_outside_the_manual_lead_to_files(page):
    for target in re.findall(r"\]\(([^)#]+)", PAGES[page]):
        assert (ROOT / target).exists(), target
