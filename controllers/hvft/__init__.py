"""Scheduling of high-volume, flexible-time IoT traffic (Chinchali et al., AAAI 2018)."""
