"""The library inside other people's processes."""

import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numba
import numpy as np
import pytest

import boostgate as bg
from boostgate.runtime import threads
from boostgate.runtime.threads import run_tasks

FIT = """
import numpy as np, boostgate as bg
X = np.random.default_rng(0).normal(size=(30_000, 8))
def fit(n_rounds=5, **settings):
    data = bg.Dataset(X, X[:, 0] * X[:, 1] > 0)
    return bg.train(data, n_rounds=n_rounds, n_threads=2, **settings).predict(X, n_threads=2).values
"""


def run_script(tmp_path, code, **environment):
    script = tmp_path / "script.py"
    script.write_text(code)
    done = subprocess.run(
        [sys.executable, script], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_gets_the_parents_results(tmp_path, method):
    main = f"""
    if __name__ == "__main__":
        import multiprocessing
        before = fit()
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            print(np.array_equal(before, pool.apply_async(fit).get(timeout=300)))
    """
    assert run_script(tmp_path, FIT + textwrap.dedent(main)) == "True"


def test_concurrent_fits_and_predictions_match_lone_ones():
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    data = bg.Dataset(X, X[:, 0] * X[:, 1])

    def fit(seed):
        return bg.train(data, n_rounds=5, n_threads=3, seed=seed % 2)

    expected = [fit(seed).predict(X).values for seed in range(2)]
    with ThreadPoolExecutor(6) as pool:
        for seed, model in enumerate(pool.map(fit, range(6))):
            np.testing.assert_array_equal(model.predict(X).values, expected[seed % 2])
        shared, sizes = pickle.loads(pickle.dumps(model)), [1, 300, 30_000] * 8
        for size, values in zip(sizes, pool.map(lambda n: shared.predict(X[:n]).values, sizes), strict=True):
            np.testing.assert_array_equal(values, expected[1][:size])


def test_ctrl_c_ends_a_fit_and_the_next_one_works(tmp_path):
    main = """
    import _thread, threading
    before = fit()
    def start(progress):
        if progress.round == 3:
            threading.Timer(0.05, _thread.interrupt_main).start()
    try:
        fit(10**7, callbacks=[start])
    except KeyboardInterrupt as interrupt:
        print(interrupt.model.n_rounds >= 4, np.array_equal(before, fit()))
    """
    assert run_script(tmp_path, FIT + textwrap.dedent(main)) == "True True"


def test_an_error_in_any_task_reaches_the_caller():
    def task(index, _):
        if index == 37:
            raise KeyError(index)

    with pytest.raises(KeyError, match="37"):
        run_tasks(task, 100, 4)


def test_importing_and_fitting_load_nothing_heavy(tmp_path):
    heavy = (
        "print([m for m in ('mlflow', 'pandas', 'sqlalchemy', 'pyarrow', 'scipy.stats') if m in sys.modules])"
    )
    code = f"import sys, boostgate\nprint('numba' in sys.modules)\n{FIT}\nfit()\n{heavy}"
    assert run_script(tmp_path, code) == "False\n[]"


def test_the_package_imports_without_the_compiler(tmp_path):
    code = "import boostgate as bg\nprint(bg.train.__name__, bg.GBTree().growth, bg.load.__name__)"
    assert run_script(tmp_path, code, NUMBA_DISABLE_JIT="1") == "train leaf load"


def test_other_peoples_numba_code_still_compiles():
    bg.train(bg.Dataset([[0.0], [1.0]], [0.5, 1.5]), "squared", n_rounds=1)

    @numba.experimental.jitclass([("value", numba.float64)])
    class Box:
        def __init__(self):
            self.value = 1.0

    assert Box().value == 1


@pytest.mark.parametrize(
    ("limit", "expected"), [("1", 1), ("3,2", 3), ("99", 8), ("", 8), ("0", 8), ("x", 8)]
)
def test_the_default_number_of_threads_honours_omp_num_threads(monkeypatch, limit, expected):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert (threads.resolve_threads(None), threads.resolve_threads(5)) == (expected, 5)


def test_joblibs_workers_share_the_cores():
    assert joblib.Parallel(2)([joblib.delayed(threads.resolve_threads)(None)]) == [
        max(1, joblib.cpu_count() // 2)
    ]
