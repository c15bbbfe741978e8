"""Records trips of a few cells in a maze of your own, as a Minari dataset.

python examples/record_maze.py [EPISODES] [SEED]
"""

import sys

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from mgda_pl.environments import make_env
from mgda_pl.mazes.layout import Layout

MAP = """
###########
#...#.....#
#.#.#.###.#
#.#...#...#
#.#####.###
#...#...#.#
###.#.###.#
#...#.....#
#.#####.#.#
#.......#.#
###########
"""
LONGEST_TRIP = 3

episodes, seed = map(int, [*sys.argv[1:], *["2000", "0"][len(sys.argv) - 1 :]])
walls = np.array([[mark == "#" for mark in line] for line in MAP.split()])
env = make_env("PointMaze_UMaze-v3", maze_map=walls.astype(int).tolist(), continuing_task=False)
layout = Layout(walls, origin=tuple(env.unwrapped.maze.cell_rowcol_to_xy((0, 0))), pitch=(1, -1))
trips = [pair for pair, moves in layout.moves.items() if 0 < moves <= LONGEST_TRIP]
rng, buffers = np.random.default_rng(seed), []
for _ in range(episodes):
    start, end = trips[rng.integers(len(trips))]
    seen = [env.reset(seed=int(rng.integers(2**31)), options={"reset_cell": start, "goal_cell": end})[0]]
    actions, reached, late = [], False, False
    while not (reached or late):
        position, velocity = np.split(seen[-1]["observation"], 2)
        here = layout.cells_at(position)
        target = seen[-1]["desired_goal"] if here == end else layout.centre(layout.route(here, end)[0])
        steer = np.clip(5 * (target - position) - velocity, -1, 1)
        actions.append(np.clip(steer + rng.normal(0, 0.5, 2), -1, 1).astype(np.float32))
        observation, _, reached, late, _ = env.step(actions[-1])
        seen.append(observation)
    observations = {key: np.array([one[key] for one in seen]) for key in seen[0]}
    before = [False] * (len(actions) - 1)
    ends = {"terminations": [*before, reached], "truncations": [*before, late], "rewards": [*before, float(reached)]}
    buffers.append(EpisodeBuffer(observations=observations, actions=actions, **ends))

name = f"maze/short-trips-{episodes}-seed{seed}-v0"
minari.create_dataset_from_buffers(name, buffers, env, description="Short trips in a maze", algorithm_name="noisy PD")
print(name)
