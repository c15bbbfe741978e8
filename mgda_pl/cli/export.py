"""`export`: a checkpoint's policy as a torch.export program and as ONNX."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from mgda_pl import load_policy
from mgda_pl.cli import COMMANDS


def run(args: Sequence[str], started: float) -> None:
    parser = argparse.ArgumentParser("mgda-pl export", description=COMMANDS["export"])
    parser.add_argument("--ckpt_path", type=Path, required=True, help="such as runs/NAME/last.ckpt")
    parser.add_argument("--output", type=Path, help="a new folder. Default: `export`, beside the checkpoint")
    options = parser.parse_args(args)
    from mgda_pl.export import export_policy

    folder = (options.output or options.ckpt_path.parent / "export").expanduser().absolute()
    export_policy(load_policy(options.ckpt_path).network, folder)
    print(*sorted(folder.iterdir()), sep="\n")
