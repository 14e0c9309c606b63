import pytest
from mcp_types import CallToolResult

from radeonchat.tools.client.results import as_result


def result_with(*pictures):
    blocks = [{"type": "image", "mimeType": "image/png", "data": data} for data in pictures]
    return as_result(CallToolResult.model_validate({"content": [{"type": "text", "text": "Done"}, *blocks]}))


@pytest.mark.parametrize("data", ["YQ==", "YQ", "data:image/png;base64,YQ=="])
def test_a_picture_is_read_as_servers_write_it(data):
    assert result_with(data).pictures == (b"a",)


@pytest.mark.parametrize("data", ["Y", "é"])
def test_a_bad_picture_is_named_and_the_text_stays(data):
    result = result_with(data)
    assert result.text.startswith("Done\n[Left out: a picture") and not result.pictures


def test_pictures_past_the_eighth_are_named():
    result = result_with(*["YQ=="] * 9)
    assert len(result.pictures) == 8 and "first 8 of 9" in result.text
