"""Run a quiet pip command, and show the compiler's progress. On a failure, show all its output."""

import re
import subprocess
import sys
import time


def main() -> int:
    print("Compiling bayeslin. The first time takes a minute or more.", flush=True)
    command = [word if word != "--quiet" else "--verbose" for word in sys.argv[1:]]
    start, lines = time.monotonic(), []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as pip:
        assert pip.stdout
        for line in pip.stdout:
            lines.append(line)
            if step := re.match(r"\s*\[(\d+)/(\d+)\] (Building|Linking)", line):
                print(
                    f"  step {step[1]} of {step[2]}, after {time.monotonic() - start:.0f} s",
                    flush=True,
                )
    if pip.returncode:
        sys.stderr.writelines(lines)
    return pip.returncode


if __name__ == "__main__":
    sys.exit(main())
