"""Give each awkward peer an environment of its own, or a note of why it cannot have one.

The benchmarks skip a peer that has such a note, and show it as the reason. The environments go in
.venv-peers, or in the folder that BAYESLIN_PEERS names, which several checkouts can share.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(os.environ.get("BAYESLIN_PEERS", Path(__file__).resolve().parents[1] / ".venv-peers"))
OLDEST_PYTHON = {
    "scikit-learn-intelex": 10,
    "numba": 10,
    "celer": 10,
    "glum": 10,
    "polars-online": 12,
    "python-glmnet": 10,
    "adelie": 10,
    "skglm": 10,
}


def find_python(minor: int) -> str | None:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    on_path = [shutil.which(f"python3.{newer}") for newer in range(minor, 20)]
    check = f"import sys; sys.exit(sys.version_info < (3, {minor}))"
    for python in filter(
        None, [sys.executable, *on_path, *sorted(pyenv.glob("versions/*/bin/python"))]
    ):
        if subprocess.run([python, "-c", check], capture_output=True).returncode == 0:
            return str(python)
    return None


def install(peer: str, minor: int) -> str | None:
    """Returns the reason, if it fails."""
    own = FOLDER / peer / "bin" / "python"
    if not own.exists():
        if not (python := find_python(minor)):
            return f"it needs Python 3.{minor} or later, and none was found"
        subprocess.run([python, "-m", "venv", FOLDER / peer], check=True)
    command = [str(own), "-m", "pip", "install", "-q", "--only-binary", ":all:", peer, "numpy"]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"pip failed: {done.stderr.strip().splitlines()[-1]}" if done.returncode else None


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for peer, minor in OLDEST_PYTHON.items():
        note = FOLDER / f"{peer}.skipped"
        note.unlink(missing_ok=True)
        if reason := install(peer, minor):
            note.write_text(reason)
        print(f"{peer}: {reason or 'installed'}")


if __name__ == "__main__":
    main()
