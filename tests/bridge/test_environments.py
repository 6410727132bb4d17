import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

from celltwin.bridge import LOAD_BALANCING, NetworkEnv, PolicyController, SectorsEnv, Task
from celltwin.data.errors import InputError
from celltwin.lab import run

MIXED = Task(
    ["prb_utilisation", "idle_users"],
    {"cell_offset_db": (-6, 6), "on": [0, 1]},
    [lambda c: -c["energy_kwh"].sum()],
    handovers=True,
)


def trajectory(env, seed):
    env.action_space.seed(0)
    steps = [(env.reset(seed=seed)[0],)]
    while len(steps) == 1 or not steps[-1][3]:
        steps.append(env.step(env.action_space.sample())[:4])
    return steps


def test_the_thesis_task_has_its_shape_and_rewards():
    env = gymnasium.make("celltwin.bridge:MOLoadBalancing-v0", training_window="20s")
    assert (env.observation_space.shape, env.action_space.shape, env.unwrapped.reward_dim) == (
        (12,),
        (24,),
        2,
    )
    steps = trajectory(env, 1)
    assert len(steps) == 25 and not any(step[2] for step in steps[1:])
    mbps = steps[20][0][8:]
    assert steps[20][1] == pytest.approx([mbps.min() / 4.9, 1 / (2.4 * (1 + mbps.std()))], rel=1e-5)
    scalar = gymnasium.make("celltwin.bridge:LoadBalancing-v0", training_window="20s", preference=(0.3, 0.7))
    assert trajectory(scalar, 1)[20][1] == pytest.approx(steps[20][1] @ [0.3, 0.7], rel=1e-5)
    scalar.reset()
    with pytest.raises(InputError, match="ClipAction"):
        scalar.step(np.full(24, 1.5))


def test_gymnasiums_checker_passes(small):
    check_env(gymnasium.make("celltwin.bridge:LoadBalancing-v0", training_window="20s").unwrapped)
    check_env(gymnasium.make("celltwin.bridge:Steering-v0").unwrapped)
    check_env(NetworkEnv(small, MIXED, cells="S1-2", period="5s"), skip_render_check=True)


def test_pettingzoos_checkers_pass(small):
    assert SectorsEnv(small).possible_agents == ["S1-1", "S1-2", "S1-3"]
    parallel_api_test(SectorsEnv(small), num_cycles=30)
    parallel_seed_test(lambda: SectorsEnv(small), num_cycles=10)


@pytest.mark.parametrize("task", [LOAD_BALANCING, MIXED])
def test_a_served_twin_gives_the_same_trajectories(small, served, task):
    server, address = served("--episodes", 2)
    remote, local = NetworkEnv(task=task, address=address), NetworkEnv(small, task)
    for seed in (5, 6):
        np.testing.assert_equal(trajectory(remote, seed), trajectory(local, seed))
    remote.close()
    assert server.wait(60) == 0


def test_a_vector_environment_equals_single_ones():
    options = {"training_window": "20s", "overrides": {"duration": "3h"}}
    envs = gymnasium.make_vec("celltwin.bridge:LoadBalancing-v0", 3, threads=2, **options)
    single = gymnasium.make("celltwin.bridge:LoadBalancing-v0", **options)
    envs.reset(seed=7), single.reset(seed=9)
    for actions in np.random.default_rng(0).uniform(-1, 1, (3, 3, 24)):
        np.testing.assert_equal(
            [part[2] for part in envs.step(actions)[:4]], list(single.step(actions[2])[:4])
        )
    observations, rewards, _, truncated, _ = envs.step(actions)
    assert not (observations.any() or rewards.any() or truncated.any())
    envs.close()


def test_a_policy_acts_alike_as_a_controller(small):
    def policy(seen):
        return np.cos(seen.sum() + np.arange(8))

    env, t_min = NetworkEnv(small), []
    seen = env.reset(seed=3)[0]
    for _ in range(12):
        seen, reward, *_ = env.step(policy(seen))
        t_min.append(4.9 * reward[0])
    assert run(small, PolicyController(LOAD_BALANCING, policy), seed=3).kpis["t_min_mbps"] == pytest.approx(
        np.mean(t_min)
    )
