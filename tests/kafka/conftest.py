import pytest
from tests.support.kafka import Topics, any_cluster


@pytest.fixture
def cluster():
    with any_cluster() as cluster:
        yield cluster


@pytest.fixture
def topics(cluster):
    return Topics(cluster)
