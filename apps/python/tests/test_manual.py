import re
from pathlib import Path


def test_the_manuals_examples_run(capsys):
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})  # noqa: S102 - our own text
    printed = capsys.readouterr().out
    assert "LIMA  50" in printed and printed.endswith("14.0\n")
