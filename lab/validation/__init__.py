"""The twin beside outside references."""
