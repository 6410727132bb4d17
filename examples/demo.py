"""A day of the thesis' 84-cell network with a load balancer attached, then its busiest minutes TTI by TTI."""

from celltwin import lab
from celltwin.lab.commands.run import show
from celltwin.lab.output.folders import new_folder

print("A day at the flow fidelity, with `adaptive` over ZeroMQ. The first run also compiles the kernels.")
day = lab.run("macro-high", "adaptive", out=new_folder("demo"), overrides={"roles.balancer.period": "30s"})
show(day)

print("\nIts busiest ten minutes again, TTI by TTI.")
show(lab.zoom(day.folder, duration="10min", out=new_folder("demo-zoom")))
