import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


PAGES = ["registration", "fitting", "problems", "residuals", "models", "ceres", "neighbors", "kernels"]
PAGES += ["many-scans"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_python_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path if page == "docs/neighbors.md" else ROOT)  # that page saves its picture
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
