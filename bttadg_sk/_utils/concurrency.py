"""Locking and rollback of estimators, and the thread limit of BLAS."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from weakref import WeakKeyDictionary

from threadpoolctl import ThreadpoolController

# The locks are not attributes, because estimators must be copied and pickled.
_LOCKS: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()


@contextmanager
def open_transaction(*estimators: object) -> Iterator[None]:
    """Lock the estimators, and restore their attributes if the block raises.

    A shallow copy is enough, because estimators replace their state and never edit it.
    """
    snapshots = []
    try:
        # One locking order for all callers prevents deadlocks.
        for estimator in sorted(estimators, key=id):
            if (lock := _LOCKS.get(estimator)) is None:
                lock = _LOCKS.setdefault(estimator, threading.RLock())
            lock.acquire()
            snapshots.append((estimator, vars(estimator).copy(), lock))
        yield
    except BaseException:
        for estimator, attributes, _ in snapshots:
            estimator.__dict__ = attributes
        raise
    finally:
        for _, _, lock in snapshots:
            lock.release()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context in which NumPy's and SciPy's BLAS use one thread.

    BLAS and torch each have a thread pool that spins while it is idle. When they
    alternate on small matrices, the pools starve each other and a trial takes tens of
    milliseconds.
    """
    return _get_blas_controller().limit(limits=1)


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
