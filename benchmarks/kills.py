"""Kills a run twenty times at random moments, resuming each time, and checks that it ends like an unbroken one.

python benchmarks/kills.py
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

KILLS, IN_PREPARATION, INTERVAL = 20, 8, 100
LINE = (
    "train.py fit --config configs/state_umaze_wgcsl.yaml --model.hidden [32] --model.cosine_decay true "
    "--augment.dynamics.hidden [32] --data.transitions 4e5 --data.tasks none --trainer.max_steps 6000 "
    f"--checkpoint_every {INTERVAL} --trainer.log_every_n_steps 10"
)


def start(folder: Path) -> subprocess.Popen[bytes]:
    saved = max(folder.glob("runs/*/last.ckpt"), key=lambda file: file.stat().st_mtime_ns, default=None)
    argv = [
        sys.executable,
        *LINE.split(),
        f"--trainer.default_root_dir={folder}/runs",
        *[f"--ckpt_path={saved}"] * bool(saved),
    ]
    environment = os.environ | {"MGDA_PL_CACHE": f"{folder}/cache"}
    return subprocess.Popen(
        argv, cwd=Path(__file__).parents[1], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def progress(folder: Path) -> tuple[int, int]:
    """The last update logged, and the last saved. Every file must open."""
    rows = [row for file in folder.glob("runs/*/metrics.csv") for row in csv.DictReader(file.read_text().splitlines())]
    assert all(None not in row.values() for row in rows)
    saved = [torch.load(file)["global_step"] for file in folder.glob("runs/*/last.ckpt")]
    return max((int(row["step"]) for row in rows), default=0), max(saved, default=0)


def final_weights(folder: Path) -> dict[str, torch.Tensor]:
    process = start(folder)
    assert not process.communicate()[1].count(b"error") and process.returncode == 0
    return torch.load(next(folder.glob("runs/*/results.json")).with_name("last.ckpt"))["state_dict"]


def main() -> None:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        killed = Path(scratch, "killed")
        for number in range(KILLS):
            process, said = start(killed), b""
            assert process.stderr
            # Imports take most of a short run, so the moment is counted from a progress bar's appearing.
            while (b"0%" if number < IN_PREPARATION else b"Training") not in said:
                said += os.read(process.stderr.fileno(), 4096)
                assert process.poll() is None, said
            time.sleep(rng.uniform(0, 1.5))
            process.kill()
            process.wait()
            logged, saved = progress(killed)
            assert logged - saved <= INTERVAL
            print(
                f"kill {number + 1}, after {said.split(b':')[0].decode().strip()} began: {logged} logged, {saved} saved"
            )
        torch.testing.assert_close(final_weights(killed), final_weights(Path(scratch, "unbroken")), rtol=0, atol=0)
    print("The final weights are those of an unbroken run, bit for bit.")


if __name__ == "__main__":
    main()
