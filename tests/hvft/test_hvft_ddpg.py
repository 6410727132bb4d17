import copy

import numpy as np
import torch
from numpy.testing import assert_allclose

from celltwin.controllers.hvft import ddpg
from celltwin.controllers.hvft.features import Features
from celltwin.controllers.hvft.oracle import Oracle
from celltwin.controllers.hvft.simulator import Simulator


def forward(weights, states, actions=None):
    w1, b1, w2, b2, w_action, w3, b3 = weights
    second = (states @ w1 + b1).relu() @ w2 + b2
    return (second if actions is None else second + actions[:, None] * w_action).relu() @ w3 + b3


def test_updates_equal_pytorch_autograd_and_adam():
    rng = np.random.default_rng(0)
    ours = ddpg.Ddpg(6, rng)
    actor, critic = (
        [torch.tensor(part, requires_grad=True) for part in each.network.parts]
        for each in (ours.actor, ours.critic)
    )
    actor_target, critic_target = copy.deepcopy((actor, critic))
    actor_adam = torch.optim.Adam(actor, lr=1e-4)
    critic_adam = torch.optim.Adam(critic, lr=1e-3, weight_decay=1e-3)
    for _ in range(5):
        batch = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in ((32, 6), 32, 32, 32, (32, 6))]
        ours.update(*batch)
        states, actions, rewards, discounts, later = map(torch.from_numpy, batch)
        wanted = rewards + discounts * forward(critic_target, later, forward(actor_target, later).tanh())
        critic_adam.zero_grad()
        (forward(critic, states, actions) - wanted.detach()).square().mean().backward()
        critic_adam.step()
        actor_adam.zero_grad()
        drive = forward(actor, states)
        (ddpg.SATURATION_COST * drive**2 - forward(critic, states, drive.tanh())).mean().backward()
        actor_adam.step()
        for target, weights in zip(actor_target + critic_target, actor + critic, strict=True):
            target.data.lerp_(weights.data, ddpg.TARGET_RATE)
    networks = (ours.actor.network, ours.critic.network, ours.actor.target, ours.critic.target)
    for network, reference in zip(networks, (actor, critic, actor_target, critic_target), strict=True):
        # A step moves a weight by 1e-4 or more. Adam magnifies rounding where a gradient is near 0.
        errors = np.abs(network.flat - torch.cat([part.detach().ravel() for part in reference]).numpy())
        assert_allclose(np.quantile(errors, 0.999), 0, atol=1e-6)


def test_ddpg_learns_to_pause(model, split):
    """An untrained actor sends at half rate all day, which earns less than nothing."""
    actor, _ = ddpg.train_ddpg(Simulator(model, split[0]), Features.named("C1"), episodes=12, seed=3)
    simulator = Simulator(model, split[1][:1])
    reward, best = (simulator.play(policy).reward.sum() for policy in (actor, Oracle(model, simulator)))
    assert 0.5 < reward / best < 1
