import pytest
from tests.support.kafka import REAL_BROKERS, Pipeline, built_in_cluster


@pytest.fixture
def pipeline():
    if REAL_BROKERS:
        yield Pipeline(REAL_BROKERS)
    else:
        with built_in_cluster() as brokers:
            yield Pipeline(brokers)
