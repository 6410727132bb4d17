"""Readers for traces, counter exports and site tables, and generated daily patterns."""
