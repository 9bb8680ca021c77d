import pytest

from tests.support.peers import Jaeger


@pytest.fixture
def jaeger(tmp_path):
    with Jaeger(tmp_path) as started:
        yield started
