"""One twin's view of the radio map, under the powers that are in force in it."""

from celltwin.twin.propagation import Array
from celltwin.twin.radio_map import radiated_mw
from celltwin.twin.world import World


class Hearing:
    def __init__(self, world: World) -> None:
        self._world, self._powers = world, b""
        self._own: tuple[Array, Array] | None = None
        """A copy of the map, made when powers first change, and the powers that it is for."""

    def tables_for(self, cell: Array) -> dict[str, Array]:
        """The map that a run which began with these settings has, or nothing if it is as at the last call."""
        world = self._world
        if (powers := cell["tx_power_dbm"].tobytes() + cell["on"].tobytes()) == self._powers:
            return {}
        spots, level_mw = world.spots, radiated_mw(world.layout, cell[:-1])
        if (level_mw != world.level_mw).any():
            spots, before_mw = self._own or (spots.copy(), world.level_mw)
            self._own = None  # If this is interrupted, the copy is for no powers at all.
            world.map.retune(spots, before_mw, level_mw)
            self._own = spots, level_mw
        self._powers = powers
        return {"spot": spots.ravel()}
