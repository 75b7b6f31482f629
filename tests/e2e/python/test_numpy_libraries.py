"""SciPy and scikit-learn take kiln.numpy's arrays through the Array API."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import kiln.numpy as knp


def compare(name, function, *arrays):
    expected, found = function(*arrays), function(*map(knp.asarray, arrays))
    assert type(found) is knp.ndarray, name
    np.testing.assert_allclose(np.asarray(found), expected, 1e-6, 1e-9, err_msg=name)
    print(name)


def main():
    import sklearn
    from scipy import signal, special, stats
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.preprocessing import StandardScaler

    warnings.simplefilter("ignore", knp.FallbackWarning)
    sklearn.set_config(array_api_dispatch=True)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)) * [1, 2, 3, 4]
    y = x @ [1, -1, 0.5, 0] + rng.normal(size=60)

    compare("StandardScaler", lambda x: StandardScaler().fit_transform(x), x)
    compare("Ridge", lambda x, y: Ridge(solver="svd").fit(x, y).predict(x), x, y)
    compare("PCA", lambda x: PCA(2, svd_solver="full").fit_transform(x), x)
    classes = (y > 0).astype(int)
    compare("Logistic", lambda x, y: LogisticRegression().fit(x, y).predict_proba(x), x, classes)
    for function in stats.zscore, stats.skew, stats.kurtosis, stats.sem, special.logsumexp:
        compare(function.__name__, function, x)
    compare("softmax", lambda x: special.softmax(x, axis=1), x)
    compare("ttest_ind", lambda a, b: stats.ttest_ind(a, b).pvalue, x[:, 0], y)
    compare("pearsonr", lambda a, b: stats.pearsonr(a, b).statistic, x[:, 0], y)
    compare("fftconvolve", signal.fftconvolve, y, x[0])
    compare("detrend", signal.detrend, y)


def test_estimators_and_functions_agree_with_numpy(python_client):
    """In another process, since SciPy reads its switch when it is imported."""
    pytest.importorskip("sklearn")
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.split()) == 14


if __name__ == "__main__":
    main()
