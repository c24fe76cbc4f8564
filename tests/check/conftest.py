import pytest


@pytest.fixture(autouse=True)
def without_pages(undrawn):
    """A test that reads a page undoes this."""
