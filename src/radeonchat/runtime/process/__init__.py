"""One worker process, and what ties its life to ours."""
