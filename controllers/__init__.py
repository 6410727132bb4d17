"""Controllers, which know the network through the bridge alone."""
