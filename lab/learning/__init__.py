"""`celltwin train`: wires the learners to twins."""
