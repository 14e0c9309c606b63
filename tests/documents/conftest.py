import os

import pytest

from radeonchat.documents import read_attachment
from radeonchat.documents.formats import child
from radeonchat.documents.formats.protocol import Order


@pytest.fixture
def attach(tmp_path):
    def attach(content, name="notes.txt", encoding=None):
        (tmp_path / name).write_bytes(content)
        return read_attachment(tmp_path / name, encoding)

    return attach


@pytest.fixture
def parse(tmp_path):
    """As the reader process would, without the time that starting it takes."""

    def parse(content, kind="package"):
        (path := tmp_path / "document").write_bytes(content)
        return child.read(Order(os.fsencode(path), "document", kind), lambda: None).attachments[0]

    return parse
