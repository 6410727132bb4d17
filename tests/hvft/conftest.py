import numpy as np
import pandas as pd
import pytest

from celltwin.controllers.hvft.days import Days
from celltwin.controllers.hvft.model import CellModel


def shared_cell(days, seed=0):
    """Counters of a cell whose active users share it equally: B = 10 E / (1 + C)."""
    rng = np.random.default_rng(seed)
    time = pd.date_range("2024-03-04", periods=days * 1440, freq="min")
    load = 0.42 - 0.33 * np.cos(2 * np.pi * (time.hour + time.minute / 60 - 4).to_numpy() / 24)
    congestion = load / (1 - load) * rng.lognormal(0, 0.2, len(time))
    efficiency = 2 * rng.lognormal(0, 0.08, len(time))
    throughput = 10 * efficiency / (1 + congestion)
    return pd.DataFrame(
        {
            "time": time,
            "cell": "A",
            "active_users": congestion,
            "connected_users": 30 * load * rng.lognormal(0, 0.1, len(time)),
            "spectral_efficiency": efficiency,
            "user_throughput_mbps": throughput,
            "dl_volume_mb": 7.5 * throughput * congestion,
        }
    )


@pytest.fixture(scope="session")
def counters():
    return shared_cell(5)


@pytest.fixture(scope="session")
def split(counters):
    return Days.from_table(counters).split()


@pytest.fixture(scope="session")
def model(split):
    return CellModel.fit(split[0])


@pytest.fixture(scope="session")
def forecaster(split):
    from celltwin.controllers.hvft.forecast_training import train_forecaster

    return train_forecaster(split[0], 7, changes=False, steps=60)
