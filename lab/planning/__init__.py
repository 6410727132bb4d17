"""`celltwin plan`: when each cell congests, and what to build."""
