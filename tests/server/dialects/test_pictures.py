"""Pictures and documents, in every dialect and only as data."""

import base64
import socket
from contextlib import closing
from urllib.parse import quote

import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.inference import ModelRef
from radeonchat.server.dialects import attachments
from tests.documents.samples import at, pdf
from tests.support.api import PATIENCE, Api, picture_base64, user
from tests.support.vision import write_seeing_model


def url(data):
    return data if ":" in data or "." in data else f"data:image/png;base64,{data}"


def source(data):
    return {"type": "url", "url": data} if ":" in data else {"type": "base64", "data": data}


BODIES = {
    "/v1/chat/completions": lambda data: {
        "messages": user([{"type": "image_url", "image_url": {"url": url(data)}}]),
        "max_tokens": 1,
    },
    "/v1/responses": lambda data: {
        "input": user([{"type": "input_image", "image_url": url(data)}]),
        "max_output_tokens": 1,
    },
    "/v1/messages": lambda data: {
        "messages": user([{"type": "image", "source": source(data)}]),
        "max_tokens": 1,
    },
    "/api/chat": lambda data: {
        "messages": [{"role": "user", "images": [data]}],
        "options": {"num_predict": 1},
    },
    "/api/generate": lambda data: {"images": [data], "options": {"num_predict": 1}},
}
SEEING = ModelRef("m", "m", ("vision",))
every_route = pytest.mark.parametrize("route", BODIES)


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeing")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RADEONCHAT_HOME", str(folder / "home"))
        with closing(Api()) as api:
            model, _projector = write_seeing_model("qwen", folder)
            api.runtime.load(model, LoadOptions(backend="cpu", context=2048, threads=1)).result(PATIENCE)
            yield api


@every_route
def test_a_picture_reaches_the_model(seeing, route):
    def prompt_tokens(size):
        seeing.http.post(route, json=BODIES[route](picture_base64(size=size, kind="JPEG"))).raise_for_status()
        return seeing.latest.prompt_tokens

    assert prompt_tokens((256, 256)) > prompt_tokens((128, 96))


def test_a_tool_may_answer_with_a_picture(seeing):
    def count(*content):
        call = {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}],
        }
        result = {
            "type": "tool_result",
            "tool_use_id": "a",
            "content": [{"type": "text", "text": "Here"}, *content],
        }
        history = [*user("Look"), call, *user([result])]
        return seeing.anthropic.messages.count_tokens(model="any", messages=history).input_tokens

    assert count({"type": "image", "source": source(picture_base64(size=(128, 96)))}) > count()


@every_route
def test_a_model_that_cannot_see_says_so(scripted, route):
    response = scripted.http.post(route, json=BODIES[route](picture_base64()))
    assert (response.status_code, "no_vision" in response.text, scripted.runtime.request) == (400, True, None)


@every_route
def test_no_address_is_fetched_and_no_path_opened(seeing, route, tmp_path):
    (file := tmp_path / "red.png").write_bytes(base64.b64decode(picture_base64()))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for named in (f"http://127.0.0.1:{listener.getsockname()[1]}/red.png", file.as_uri(), str(file)):
            response = seeing.http.post(route, json=BODIES[route](named))
            assert response.status_code == 400 and "the data itself" in response.text
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("data", "words"), [("#", "not valid base64"), (picture_base64()[:60], "The picture")]
)
def test_a_damaged_picture_is_named(seeing, data, words):
    error = seeing.http.post("/v1/chat/completions", json=BODIES["/v1/chat/completions"](data)).json()[
        "error"
    ]
    assert error["param"] == "messages[0].content[0]" and words in error["message"]


def test_a_document_arrives_as_its_text(scripted):
    data = base64.b64encode(pdf(at(72, 700, "The rent is 700."))).decode()
    file = {"filename": "../lease.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    for route, body in {
        "/v1/chat/completions": {"messages": user([{"type": "file", "file": file}])},
        "/v1/responses": {"input": user([{"type": "input_file", **file}])},
        "/v1/messages": {
            "messages": user([{"type": "document", "title": "lease.pdf", "source": source(data)}])
        },
    }.items():
        scripted.http.post(route, json=body).raise_for_status()
        (message,) = scripted.runtime.request.messages
        assert "lease.pdf" in message.text and "The rent is 700." in message.text


@pytest.mark.parametrize(
    ("name", "prefix", "is_page"),
    [("Shop.HTML", "", True), (None, "data:text/html;charset=utf-8;base64,", True), ("shop.txt", "", False)],
)
def test_a_web_page_is_known_by_its_name_or_its_type(scripted, name, prefix, is_page):
    page = "<html><script>var secret</script><p>Price: 5 &euro;</p></html>"
    file = {"filename": name, "file_data": prefix + base64.b64encode(page.encode()).decode()}
    scripted.chat(user([{"type": "file", "file": file}]))
    text = scripted.runtime.request.messages[0].text
    assert ("Price: 5 €" in text and "secret" not in text) if is_page else page in text


def test_the_model_is_told_what_is_doubtful_about_a_document(scripted):
    file = {"file_data": base64.b64encode("Le café est très bon.".encode("cp1252")).decode()}
    scripted.chat(user([{"type": "file", "file": file}]))
    assert "encoding was guessed" in scripted.runtime.request.messages[0].text


def test_a_data_url_that_is_not_in_base64_is_not_decoded_as_if_it_were(scripted):
    body = {"messages": user([{"type": "file", "file": {"file_data": "data:text/plain,Rent%20paid"}}])}
    assert "not in base64" in scripted.http.post("/v1/chat/completions", json=body).json()["error"]["message"]


def test_a_picture_does_not_wait_for_somebody_elses_document():
    with attachments._one_document:
        assert (
            attachments.Attachments(SEEING).picture(picture_base64("teal"), "here").media_type == "image/png"
        )


def test_a_data_url_may_be_escaped():
    read, data = attachments.Attachments(SEEING).picture, picture_base64(kind="JPEG")
    assert read(url(quote(data, safe="")), "here") == read(data, "here")


@pytest.mark.parametrize(
    ("data", "most", "words"),
    [
        (picture_base64(), attachments.MAX_PICTURES, "pictures"),
        (base64.b64encode(b"A note.").decode(), attachments.MAX_DOCUMENTS, "documents"),
        (base64.b64encode(b"A long note. " * 300_000).decode(), 2, "characters"),
    ],
    ids=["pictures", "documents", "text"],
)
def test_attachments_are_refused_as_soon_as_they_pass_a_limit(data, most, words):
    read = attachments.Attachments(SEEING).document
    for _ in range(most):
        read(data, "file", "here")
    with pytest.raises(RadeonChatError, match=words):
        read(data, "file", "here")
