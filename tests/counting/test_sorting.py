import numpy as np
import pytest

from loc_metrics.core import sorting


@pytest.mark.parametrize("by_numpy", [True, False])
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("dtype", [np.uint32, np.uint64, np.int64, np.float32])
@pytest.mark.parametrize("distinct", [1, 3, 10**6])
def test_either_library_sorts_alike(monkeypatch, by_numpy, threads, dtype, distinct):
    monkeypatch.setattr(sorting, "numpy_sorts_faster", lambda: by_numpy)
    monkeypatch.setattr(sorting, "thread_count", lambda: threads)
    monkeypatch.setattr(sorting, "FEWEST_SHARED_ROWS", 3000)
    values = (np.random.default_rng(0).integers(0, distinct, 20_001) - 1).astype(dtype)
    expected = sorted(values.tolist())
    assert values[sorting.order_of(values)].tolist() == expected
    assert sorting.sort(values) is values
    assert values.tolist() == expected
