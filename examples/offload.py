"""A controller of your own: celltwin run macro-high --controller examples/offload.py:Offload"""

import numpy as np

from celltwin.bridge import Controller


class Offload(Controller):
    """A busy cell sends its idle UEs to the widest carrier."""

    def act(self, observation):
        busy = observation.counters["prb_utilisation"] > 0.6
        return {"imlb_target_dbm.B1": np.where(busy, -112, -44)}
