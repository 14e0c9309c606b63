import json
from pathlib import Path

from tests.released.interface import describe


def test_every_released_option_key_and_route_is_still_there(tiny, tmp_path):
    released = {
        line for file in Path(__file__).parent.glob("*.json") for line in json.loads(file.read_text())
    }
    assert released and sorted(released - describe(tiny(), tmp_path)) == []
