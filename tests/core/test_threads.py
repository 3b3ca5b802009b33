import numpy as np
import pytest
from scipy import stats
from threadpoolctl import ThreadpoolController

from scplug._core import threads
from scplug._core.jit import kernel
from scplug._core.memory import require_memory
from scplug._core.seeds import random_below, random_bits, resolve_seed, stream


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_keep_their_order_and_short_work_is_silent(n_jobs, capsys):
    assert list(threads.thread_map(abs, range(-50, 0), n_jobs=n_jobs, description="")) == list(range(50, 0, -1))
    assert capsys.readouterr() == ("", "")


def test_long_work_shows_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(threads, "QUIET_SECONDS", 0)
    list(threads.thread_map(abs, range(3), n_jobs=2, description="Counting"))
    assert "Counting" in capsys.readouterr().err


def test_an_interruption_starts_no_more_work():
    started = []

    def work(item):
        started.append(item)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(threads.thread_map(work, range(1000), n_jobs=2, description=""))
    assert len(started) <= 5


@pytest.mark.parametrize(("cause", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, SystemError)])
def test_an_interruption_that_numba_wrapped_is_unwrapped(cause, raised):
    def work(item):
        inner = SystemError()
        inner.__cause__ = cause()
        raise SystemError from inner

    with pytest.raises(raised):
        list(threads.thread_map(work, range(3), n_jobs=1, description=None))


def test_blas_is_restored_by_the_last_holder_in_any_order():
    blas = ThreadpoolController().select(user_api="blas")
    first, second = threads.one_blas_thread(), threads.one_blas_thread()
    with blas.limit(limits=2):
        before = blas.info()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert all(pool["num_threads"] == 1 for pool in blas.info())
        assert blas.info() == before


def test_stream_is_splitmix64():
    state, draw = np.array([0], np.uint64), kernel(lambda state: random_bits(state))
    assert [draw(state), draw(state)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_integers_are_uniform():
    state = stream(0, "test")
    assert stats.chisquare(np.bincount([random_below(state, 7) for _ in range(7000)])).pvalue > 0.01


def test_seeds():
    assert resolve_seed(np.int8(3)) == 3
    assert resolve_seed(np.random.default_rng(1)) == resolve_seed(np.random.default_rng(1))
    with pytest.raises(ValueError, match="`rng` must be"):
        resolve_seed(-1)


def test_too_much_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"The work needs about 1,000,000\.0 GB.*Do less"):
        require_memory(1e15, "The work", "Do less.")
