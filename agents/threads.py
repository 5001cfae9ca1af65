"""How work is spread over cores so that results do not depend on how many there are."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar, copy_context

import scipy.linalg  # noqa: F401  # Numba's np.dot uses this BLAS, so it must be there to be limited
import torch
from threadpoolctl import ThreadpoolController

JOB = 6_000_000  # multiplications that repay waking a thread, and the Python around them
BLAS = ThreadpoolController().select(user_api="blas")
_HELPERS: ContextVar[Executor | None] = ContextVar("helpers", default=None)


@contextlib.contextmanager
def one_thread_each() -> Iterator[None]:
    """No library splits an operation, which would change how its sums round."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with BLAS.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)


def pool(threads: int) -> ThreadPoolExecutor:
    """Helpers that keep to `one_thread_each` from their first job."""
    # PyTorch passes its limit to a new thread only when asked. Until then MKL uses every core.
    return ThreadPoolExecutor(threads, initializer=torch.get_num_threads)


@contextlib.contextmanager
def helped_by(helpers: Executor | None) -> Iterator[None]:
    before = _HELPERS.set(helpers)
    try:
        yield
    finally:
        _HELPERS.reset(before)


def parts(count: int, cost: int, fewest: int = 1) -> list[slice]:
    """Cut `count` things of `cost` multiplications each into 1, 2, 4 or 8 runs, by size alone."""
    number = 1
    while number < 8 and count * cost >= 2 * JOB * number**2 and count >= 2 * number * fewest:
        number *= 2
    return [slice(count * k // number, count * (k + 1) // number) for k in range(number)]


def together[Result](jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run jobs in this thread, and in as many helpers as are idle."""
    helpers = _HELPERS.get()
    if helpers is None or len(jobs) == 1:
        return [job() for job in jobs]
    pending, results = iter(list(enumerate(jobs))), {}

    def work() -> None:
        for number, job in pending:
            results[number] = job()

    offers = [helpers.submit(copy_context().run, work) for _ in jobs[1:]]
    work()
    for offer in offers:
        if not offer.cancel():
            offer.result()
    # Cancelled offers wait in the queue for a while, and must hold on to nothing.
    return [results.pop(number) for number in range(len(jobs))]


def meanwhile[Result](job: Callable[[], Result]) -> Callable[[], Result]:
    """Offer an idle helper a job that takes no gradient. Call the answer, once, for its result."""
    helpers, pending = _HELPERS.get(), [job]

    @torch.no_grad()
    def work() -> Result:
        return pending.pop()()  # so that a cancelled offer holds on to nothing

    if helpers is None:
        return work
    offer = helpers.submit(copy_context().run, work)
    return lambda: work() if offer.cancel() else offer.result()
