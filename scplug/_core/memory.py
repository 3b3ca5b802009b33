"""Refusing work that cannot fit, before it exhausts the machine."""

import mmap

import psutil

SMALL = 2**26  # not worth asking the system about


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise a ValueError, which says `what` needs how much and gives the `remedy`, unless `n_bytes` are free."""
    if n_bytes < SMALL:
        return
    problem = f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory"
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise ValueError(f"{problem}, and {available / 1e9:,.1f} GB are free. {remedy}")
    try:
        mmap.mmap(-1, int(n_bytes)).close()  # Touches no page, but meets the limit that a job scheduler has set.
    except OSError:
        raise ValueError(f"{problem}, more than this process may take. {remedy}") from None
