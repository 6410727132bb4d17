"""Small problems with known answers, on which the learners are checked apart from the twin."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

torch.set_num_threads(1)


class Targets:
    """Objective i is 1 - |action - cue - target i|^2, so the best action is their weighted mean."""

    horizon = 8

    def __init__(self, count, targets):
        self.targets = np.array(targets, float)
        self.single_action_space = Box(-1, 1, self.targets.shape[1:])

    def reset(self, *, seed):
        shape = (self.horizon + 1, self.targets.shape[1])
        self.cues = np.stack([np.random.default_rng(s).uniform(-0.4, 0.4, shape) for s in seed], axis=1)
        self.time = 0
        return self.cues[0], {}

    def step(self, actions):
        rewards = 1 - np.square((actions - self.cues[self.time])[:, None] - self.targets).sum(-1)
        self.time += 1
        over = np.full(len(actions), self.time == self.horizon)
        return self.cues[self.time], rewards, np.zeros_like(over), over, {}


class Navigation:
    """Finn et al.'s 2-D navigation. Objectives are squared distances to corners, so weights are a goal."""

    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    single_action_space = Box(-1, 1, (2,))

    def __init__(self, count):
        self.count = count

    def reset(self, *, seed):
        self.places, self.time = np.zeros((self.count, 2)), 0
        return self.places, {}

    def step(self, actions):
        self.places, self.time = self.places + 0.2 * actions, self.time + 1
        over = np.full(self.count, self.time == 10)
        return self.places, -np.square(self.places[:, None] - self.corners).sum(-1), ~over & over, over, {}


@pytest.fixture
def targets():
    return Targets


@pytest.fixture
def navigation():
    return Navigation
