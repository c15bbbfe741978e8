"""Times everything that users wait for. Run it on an idle Linux machine.

    python benchmarks/speed.py [CASE ...]

Each case has a process and an empty cache of its own. The figures go to benchmarks/results/speed.json.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import speed_commands
import speed_parts

FIGURES = Path(__file__).parent / "results" / "speed.json"
CASES = speed_commands.CASES | speed_parts.CASES


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"unknown cases {sorted(unknown)}; choose from {list(CASES)}")
    if len(sys.argv) != 2:
        for case in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, case], check=True)
        return
    case, measured = sys.argv[1], {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(MGDA_PL_CACHE=f"{scratch}/cache", MINARI_DATASETS_PATH=f"{scratch}/minari", TQDM_DISABLE="1")
        for name, figures in CASES[case](Path(scratch)):
            measured[name] = {key: float(f"{value:.3g}") for key, value in figures.items()}
            print(
                f"{case}, {name}:", *(f"{key} {value:g}" for key, value in measured[name].items()), sep="  ", flush=True
            )
    earlier = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    FIGURES.write_text(
        json.dumps({name: one for name, one in (earlier | {case: measured}).items() if name in CASES}, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
