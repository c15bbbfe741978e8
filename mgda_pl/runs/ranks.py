"""Ends a run of several ranks in order."""

from torch import distributed


def leave_process_group() -> None:
    """Lightning leaves gloo's threads running, and one still busy at exit can abort a finished run."""
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
