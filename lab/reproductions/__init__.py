"""The papers' tables and figures, redrawn."""
