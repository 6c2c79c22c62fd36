"""Give each awkward peer an environment of its own, or a note of why it cannot have one.

The benchmarks skip a peer that has such a note, and show it as the reason. The environments go in
.venv-peers, or in the folder that BAYESLIN_PEERS names, which several checkouts can share. R and
its packages share one environment, which micromamba, mamba or conda makes from conda-forge.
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
    "glmm": 10,
    "fereg": 10,
    "gpboost": 10,
    "polars-online": 12,
    "python-glmnet": 10,
    "adelie": 10,
    "skglm": 10,
    "mapie": 10,
    "pygam": 10,
    "mixedlm-rs": 10,
    "bayesianbandits": 12,
    "polars-ds": 10,
    "polars-ols": 10,
    "pyfixest": 10,
}
R_PACKAGES = ["lme4", "fixest", "mgcv", "glmmtmb", "glmnet", "jsonlite"]
RSCRIPT = FOLDER / "r" / "bin" / "Rscript"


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


def install_r() -> str | None:
    """Returns the reason, if it fails."""
    if not (conda := next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)):
        return "it needs micromamba, mamba or conda, and none was found"
    command = [conda, "install" if RSCRIPT.exists() else "create", "-y", "-q"]
    command += ["-p", str(FOLDER / "r"), "--override-channels", "-c", "conda-forge"]
    command += [f"r-{package}" for package in R_PACKAGES]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"conda failed: {done.stdout.strip().splitlines()[-1]}" if done.returncode else None


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for peer in [*OLDEST_PYTHON, "r"]:
        note = FOLDER / f"{peer}.skipped"
        note.unlink(missing_ok=True)
        if reason := install_r() if peer == "r" else install(peer, OLDEST_PYTHON[peer]):
            note.write_text(reason)
        print(f"{peer}: {reason or 'installed'}")


if __name__ == "__main__":
    main()
