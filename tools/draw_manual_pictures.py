"""Redraw the pictures in docs/images that a page's own code saves, by running that code.

It needs Python 3.11, as `make docs` does.
"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    matplotlib.use("Agg")
    matplotlib.rcParams.update({"savefig.dpi": 80, "savefig.bbox": "tight"})
    for page in sorted(DOCS.rglob("*.md")):
        text = page.read_text("utf-8")
        code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))
        shown = re.findall(r"images/([\w-]+\.png)", text)
        if names := [name for name in shown if f'savefig("{name}")' in code]:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                exec(compile(code, page.name, "exec"), {})
                for name in names:
                    shutil.copyfile(name, DOCS / "images" / name)


if __name__ == "__main__":
    main()
