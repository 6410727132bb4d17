"""The parts of `celltwin tune`: what may change, the search, and the last word on the whole network."""
