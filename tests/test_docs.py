import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/tabletop.md", "docs/policies.md", "docs/own-models.md", "docs/words.md"],
)
def test_python_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    assert examples
    for example in examples:
        names = {}
        exec(example, names)
        assert names["observation"]["pixels"].shape[-3:] == (64, 64, 3)
