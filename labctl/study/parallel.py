"""Work on participants or resamples side by side, on this computer or on a Dask cluster."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from labctl import progress
from labctl.errors import InputError


@dataclass(frozen=True)
class Workers:
    """`jobs` workers (by default one a core), or the Dask scheduler at `dask`, which must see the same files."""

    jobs: int | None = None
    dask: str | None = None

    def map[Item, Result](
        self, title: str, work: Callable[[Item], Result], items: Sequence[Item], *, in_threads: bool = False
    ) -> list[Result]:
        """Work that is mostly done outside Python can go `in_threads`, which spares each worker its imports."""
        if not items:
            return []
        import joblib

        jobs = max(1, min(self.jobs or joblib.cpu_count(), len(items)))
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one that has grown, and goes on
            if self.dask:
                stack.enter_context(_dask_client(self.dask, jobs))
                stack.enter_context(joblib.parallel_config(backend="dask"))
            elif in_threads:
                stack.enter_context(joblib.parallel_config(backend="threading"))
                stack.enter_context(threadpool_limits(1))  # as joblib does in each process
            run = joblib.Parallel(-1 if self.dask else jobs, return_as="generator", batch_size=1)
            return list(progress.track(title, run(joblib.delayed(work)(item) for item in items), len(items)))


def _dask_client(address: str, jobs: int) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--dask needs Dask. In labctl\'s folder, run: pip install ".[cluster]"') from None
    if address == "local":
        return Client(n_workers=jobs, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    return Client(address, timeout=15)
