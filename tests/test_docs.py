"""The programs in the README and the docs run as they are pasted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/mistakes.md",
        "docs/saving.md",
        "docs/precision.md",
        "docs/stateless.md",
        "docs/export.md",
        "docs/checkpoints.md",
        "docs/compilation.md",
        "docs/performance.md",
        "docs/sessions.md",
        "docs/tensorboard.md",
        "docs/plots.md",
        "docs/arrays.md",
        "docs/data.md",
        "docs/ops.md",
        "docs/applications.md",
        "docs/scikit-learn.md",
        "docs/text.md",
        "docs/images.md",
        "docs/tensorflow.md",
        "docs/tensorflow-ops.md",
    ],
)
def test_the_snippets_of_a_page_run(page, tmp_path):
    text = (ROOT / page).read_text(encoding="utf-8")
    snippets = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert snippets
    # A file, since converting an `if` on a tensor needs the source.
    (tmp_path / "snippets.py").write_text("\n".join(snippets), encoding="utf-8")
    command = [sys.executable, "snippets.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Notice" not in done.stderr
