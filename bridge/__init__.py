"""The protocol between a twin and its controllers."""
