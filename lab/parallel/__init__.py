"""Where the runs of a study are carried out: local processes, or a Dask cluster."""
