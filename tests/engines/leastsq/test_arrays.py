"""`lstsq` under differentiation and under threads."""

import jax
import numpy as np
from jax.test_util import check_grads

import regressax as rx
from tests.support import run_python


def test_derivatives_equal_finite_differences():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(2, 9, 3)), rng.normal(size=(2, 9)), rng.uniform(1, 2, 9)
    with jax.enable_x64(True):
        check_grads(lambda *data: rx.lstsq(*data)[:3], (X, y, weights), order=1, eps=1e-6)
        # Residuals are (I - H) y, so the residual sum of squares has the Hessian 2 (I - H).
        hessian = jax.jit(jax.hessian(lambda y: 6 * rx.lstsq(X[0], y).sigma ** 2))(y[0])
    np.testing.assert_allclose(hessian, 2 * (np.eye(9) - X[0] @ np.linalg.pinv(X[0])), atol=1e-10)


def test_batches_in_many_threads_do_not_hang_a_small_thread_pool():
    printed = run_python(
        """
        import faulthandler, jax, numpy as np, regressax as rx
        from concurrent.futures import ThreadPoolExecutor
        faulthandler.dump_traceback_later(240, exit=True)
        X = np.random.default_rng(0).normal(size=(64, 1000, 8))
        fit = jax.jit(rx.lstsq)
        with ThreadPoolExecutor(8) as pool:
            print(all(pool.map(lambda _: bool(fit(X, X[..., 0] ** 2).ok.all()), range(32))))
        """,
        NPROC="2",
    )
    assert printed.split() == ["True"]
