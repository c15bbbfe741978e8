"""Records short, noisy moves of a four-joint arm as a Minari dataset.

python examples/record_arm.py [EPISODES] [SEED]
"""

import sys

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

from mgda_pl.environments import make_env

episodes, seed = map(int, [*sys.argv[1:], *["3000", "0"][len(sys.argv) - 1 :]])
env, rng = make_env("mgda_pl/ArmReach-v0"), np.random.default_rng(seed)
low, high = env.unwrapped.model.jnt_range.T
buffers = []
for _ in range(episodes):
    seen, actions = [env.reset(seed=int(rng.integers(2**31)))[0]], []
    # No joint turns by more than 0.8 rad, and the base's range is 5.2.
    posture = np.clip(seen[0]["observation"][:4] + rng.uniform(-0.8, 0.8, 4), low, high)
    for _ in range(30):
        toward = 4 * (posture - seen[-1]["observation"][:4])
        actions.append(np.clip(toward + rng.normal(0, 0.5, 4), -2, 2).astype(np.float32))
        seen.append(env.step(actions[-1])[0])
    observations = {key: np.array([one[key] for one in seen]) for key in seen[0]}
    ends = {"terminations": [False] * 30, "truncations": [False] * 29 + [True]}
    buffers.append(EpisodeBuffer(observations=observations, actions=actions, rewards=[0.0] * 30, **ends))

name = f"arm/short-moves-{episodes}-seed{seed}-v0"
minari.create_dataset_from_buffers(name, buffers, env, description="Short moves of an arm", algorithm_name="noisy P")
print(name)
