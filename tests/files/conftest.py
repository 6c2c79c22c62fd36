import pytest


@pytest.fixture
def put(tmp_path):
    """Writes a file, by default of three rows, and gives its path."""

    def put(name, content="x,y\n0,1\n1,3\n2,5\n"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return put
