import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from engines import ENGINES

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("LOC_METRICS_EXAMPLES", 40)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(params=list(ENGINES))
def engine(request):
    """`engine("per_class", frame, ...)` gives a DataFrame through one of the interfaces."""
    return ENGINES[request.param]


@pytest.fixture(params=["frame", "lazy", "parquet", "command"])
def python_engine(request):
    """For the functions that have no macro."""
    return ENGINES[request.param]


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("LOC_METRICS_REFERENCE_DATA")
    if not folder:
        pytest.skip("LOC_METRICS_REFERENCE_DATA does not point at the public reference data")
    return Path(folder)
