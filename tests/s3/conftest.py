import uuid

import pytest
from stage import ADMIN, rest


def pytest_configure(config):
    config.addinivalue_line("markers", "transport: boto3 sends it otherwise over HTTPS")


@pytest.fixture
def s3():
    return ADMIN


@pytest.fixture
def bucket():
    """The administrator's client, in a new bucket."""
    name = f"b-{uuid.uuid4().hex}"
    rest("MKCOL", f"/{name}", 201)
    return ADMIN.within(name)
