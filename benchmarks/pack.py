"""Packs what a GPU node without a network lacks, if it has PyTorch, Lightning and the scientific stack.

    python benchmarks/pack.py [--python 3.12]

Copy the clone with its .node folder there, and put `sh .node/run` in place of `python`. That collects, trains and
evaluates in the point and ant mazes, on x86-64 Linux.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".node"
COMMAND_LINE = ["jsonargparse", "docstring-parser", "typeshed-client", "platformdirs"]
SIMULATOR = ["mujoco", "mujoco-core", "glfw", "gymnasium", "farama-notifications"]
MAZES = ["gymnasium-robotics", "pettingzoo", "ogbench"]
# Arms' and hands' meshes are most of their packages, and no maze has any.
MESHES = {".stl", ".obj", ".msh"}
RUN = """\
here=$(cd "$(dirname "$0")" && pwd)
[ -d "$here/site" ] || tar -xzf "$here/site.tar.gz" -C "$here"
# A read-only install may have no bytecode, and Python would then compile torch at every start.
PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$here/bytecode" PYTHONPATH="$here/site:$here/.." exec python3 "$@"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default="3.12", help="the node's version")
    pip = f"-m pip install -q --no-deps --no-compile --only-binary=:all: --python-version={parser.parse_args().python}"
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (17, 27, 28)]
    # FAISS for the GPU would bring a gigabyte of CUDA, to save a second of k-means.
    wanted = [*(f"{name}=={version(name)}" for name in COMMAND_LINE + SIMULATOR + MAZES), "faiss-cpu"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, *pip.split(), *platforms, f"--target={scratch}/site", *wanted], check=True)
        for mesh in [file for file in Path(scratch).rglob("*") if file.suffix.lower() in MESHES]:
            mesh.unlink()
        shutil.rmtree(FOLDER / "site", ignore_errors=True)
        archive = Path(shutil.make_archive(str(FOLDER / "site"), "gztar", scratch))
    (FOLDER / "run").write_text(RUN)
    print(f"{archive}: {archive.stat().st_size / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
