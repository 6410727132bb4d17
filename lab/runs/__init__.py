"""One run: wiring it, recording it, and opening its results."""
