"""Trains Stable-Baselines3's PPO on the thesis' task: python examples/ppo.py [STEPS]

Then attach it with: --controller examples/ppo.py:Agent
"""

import sys

import gymnasium
import numpy as np
from safetensors.torch import load_model, save_model
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy

from celltwin.bridge import LOAD_BALANCING, PolicyController

WEIGHTS = "ppo.safetensors"


class Agent(PolicyController):
    def __init__(self):
        spaces = gymnasium.spaces.Box(0, 1e9, (12,)), gymnasium.spaces.Box(-1, 1, (24,))
        policy = ActorCriticPolicy(*spaces, lambda _: 0)
        load_model(policy, WEIGHTS)
        super().__init__(LOAD_BALANCING, lambda seen: policy.predict(np.log1p(seen), deterministic=True)[0])


if __name__ == "__main__":
    env = gymnasium.make("celltwin.bridge:LoadBalancing-v0", preference=(0.8, 0.2), training_window="1min")
    env = gymnasium.wrappers.TransformObservation(env, np.log1p, env.observation_space)
    model = PPO("MlpPolicy", env, n_steps=480, batch_size=120, gamma=0.8, learning_rate=1e-3, seed=0)
    model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
    save_model(model.policy, WEIGHTS)
    print(f"Wrote {WEIGHTS}")
