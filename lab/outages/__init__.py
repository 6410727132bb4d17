"""The parts of `celltwin outage`: when it happens, what it costs, and what makes up for it."""
