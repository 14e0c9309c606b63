"""RadeonChat. The public surface is the command line and the HTTP API; every module is internal."""

__version__ = "0.2.0"
