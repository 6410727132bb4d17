"""`python -m celltwin.lab` is the `celltwin` program."""

from celltwin.lab.cli import main

main()
