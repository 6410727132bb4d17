"""The parts of `celltwin outage`: what it costs, and what makes up for it."""
