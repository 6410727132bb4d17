"""The vector reward, under MO-Gymnasium's wrappers."""

import mo_gymnasium
import numpy as np
from mo_gymnasium.wrappers import LinearReward, MORecordEpisodeStatistics

env = mo_gymnasium.make("celltwin.bridge:MOLoadBalancing-v0", training_window="1min")
env = LinearReward(MORecordEpisodeStatistics(env), weight=np.array([0.8, 0.2]))
env.reset(seed=1)
env.action_space.seed(1)
truncated = False
while not truncated:
    _, reward, _, truncated, info = env.step(env.action_space.sample())
print("A day of random thresholds earned", info["episode"]["r"], "for T_min and T_std.")
