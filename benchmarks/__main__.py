"""List the benchmarks, or run one: python -m benchmarks [NAME [ARGUMENT ...]]"""

import ast
import os
import sys
from pathlib import Path

FOLDER = Path(__file__).parent


def benchmarks():
    """Each one's name and summary. None is imported, since some need other tools."""
    sources = {path: path.read_text() for path in sorted(FOLDER.glob("*/*.py"))}
    return {
        f"{path.parent.name}.{path.stem}": ast.get_docstring(ast.parse(source)).splitlines()[0]
        for path, source in sources.items()
        if '__name__ == "__main__"' in source
    }


def main():
    known = benchmarks()
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in known:
        os.execv(sys.executable, [sys.executable, "-m", f"benchmarks.{name}", *arguments])
    if name not in ("-h", "--help"):
        sys.exit(f"no benchmark is named {name!r}; `python -m benchmarks` lists them")
    print(__doc__, end="\n\n")
    for name, summary in known.items():
        print(f"  {name:<{max(map(len, known))}}  {summary}")


if __name__ == "__main__":
    main()
