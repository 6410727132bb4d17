"""Which workers a command gets."""

from contextlib import AbstractContextManager, nullcontext

from celltwin.lab.errors import require_extra
from celltwin.lab.parallel.workers import Workers
from celltwin.lab.refusals import refuse_options


def open_workers(
    jobs: int | Workers | None = None, cluster: str | None = None
) -> AbstractContextManager[Workers]:
    """The workers that --jobs and --cluster ask for. Those that the caller passed in stay open."""
    if cluster is None:
        return nullcontext(jobs) if isinstance(jobs, Workers) else Workers(jobs)
    refuse_options({"--jobs": jobs is not None}, "with --cluster, its workers do the work")
    require_extra("cluster", "--cluster")
    from celltwin.lab.parallel.cluster import Cluster

    return Cluster(cluster)
