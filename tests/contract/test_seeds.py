"""The seed alone decides the result."""

import multiprocessing
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.contract.tools import DEFAULTS, TOOLS, assert_same, contents, each_tool, expected, logged


def global_state():
    return random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002


@each_tool()
def test_threads_and_global_state_change_nothing(tool):
    for n_jobs in (1, 3):
        random.seed(n_jobs)
        np.random.seed(n_jobs)  # noqa: NPY002
        before = global_state()
        assert_same(contents(tool(logged(), n_jobs=n_jobs)), expected(tool))
        assert global_state() == before


@each_tool("rare_cells", "dpmm", "grn", "cmot")
def test_the_recorded_seed_repeats_a_run(tool):
    first = tool(logged(), rng=np.random.default_rng(5))
    assert_same(contents(tool(logged(), rng=first.uns[tool.name]["params"]["rng"])), contents(first))


@each_tool()
def test_the_number_of_blas_threads_changes_nothing(tool):
    for n_threads in (1, 2):
        with threadpool_limits(n_threads, "blas"):
            assert_same(contents(tool(logged())), expected(tool))


def test_tools_can_be_called_from_several_threads():
    tools = [tool for tool in TOOLS for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda tool, adata: tool(adata, n_jobs=2), tools, [logged() for _ in tools]))
    for tool, result in zip(tools, results, strict=True):
        assert_same(contents(result), expected(tool))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("name", DEFAULTS)
def test_tools_work_in_a_forked_worker(name):
    tool = DEFAULTS[name]
    reference = contents(tool(logged(), n_jobs=2))
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(contents(tool(logged(), n_jobs=2))), daemon=True).start()
    assert_same(results.get(timeout=120), reference)
