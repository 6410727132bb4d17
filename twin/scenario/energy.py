"""The table that says what the radios draw."""

from pydantic import Field

from celltwin.twin.settings import Section


class Energy(Section):
    """The EARTH power model (Auer et al., 2011), per transceiver: one antenna on one carrier."""

    idle_w: float = Field(130.0, ge=0, le=100_000)
    slope: float = Field(4.7, ge=0, le=1000)
    """Watts drawn for each watt radiated."""
    sleep_w: float = Field(75.0, ge=0, le=100_000)
