"""Working on several items at once while giving the results in order."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

_STALLED_S = 0.5
_this_thread = threading.local()


def pool_size() -> int:
    """How many threads `in_order` has put to the same work as this one, and so share the cores. Elsewhere, 1."""
    return getattr(_this_thread, "pool_size", 1)


def worker_pool(workers: int) -> ThreadPoolExecutor:
    """Threads that know their `pool_size`."""
    return ThreadPoolExecutor(workers, initializer=setattr, initargs=(_this_thread, "pool_size", workers))


def wait_for_reader(reader: threading.Thread) -> None:
    """Let an abandoned thread finish its item, so that the source is free again, unless that has stalled."""
    if reader is not threading.current_thread():  # the garbage collector may close a stream from any thread
        reader.join(_STALLED_S)


def in_order[Item, Result](
    work: Callable[[list[Item]], Sequence[Result]],
    items: Iterable[Item],
    workers: int,
    batch: int = 1,
    ahead: Callable[[Item], int] | None = None,
) -> Generator[Result]:
    """Apply `work` to batches of `items` on a pool of threads, reading only a little ahead.

    A thread of its own reads the items, so a result never waits for input that has yet to arrive, as it would
    with `Executor.map`. `ahead` says how many batches of items like a given one may wait, if not two a worker.
    """
    pending: queue.Queue[Future[Sequence[Result]] | BaseException | None] = queue.Queue(2 * workers)
    abandoned = threading.Event()
    pool = worker_pool(workers)

    def feed() -> None:
        gathered: list[Item] = []
        ending: BaseException | None = None
        try:
            for item in items:
                if abandoned.is_set():
                    return
                if ahead:
                    pending.maxsize = max(2, ahead(item))
                gathered.append(item)
                if len(gathered) == batch:
                    pending.put(pool.submit(work, gathered))
                    gathered = []
        except BaseException as error:
            ending = error
        if gathered and not abandoned.is_set():
            pending.put(pool.submit(work, gathered))
        pending.put(ending)

    reader = threading.Thread(target=feed, daemon=True)
    reader.start()
    try:
        while (entry := pending.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            yield from entry.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
        while not pending.empty():
            pending.get()
        wait_for_reader(reader)
