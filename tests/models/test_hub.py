from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.settings import Settings
from radeonchat.models import Address, Hub, parse_address, read_model
from radeonchat.models.hub.address import is_repo_name
from tests.support.hub import TOKEN
from tests.support.model_files import put, refusal, write_model


def repository(name="a/b", **settings):
    with Hub(Settings(**settings)) as client:
        return client.repository(parse_address(name))


def remote_models(name="a/b", **settings):
    with Hub(Settings(**settings)) as client:
        found = client.repository(Address(name))
        return [client.remote_model(found, variant) for variant in found.variants]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" org/Model-GGUF\n", Address("org/Model-GGUF")),
        ("org/m:q4_k_m", Address("org/m", wanted="q4_k_m")),
        ("hf.co/org/m:Q8_0", Address("org/m", wanted="Q8_0")),
        ("hf://org/m/sub/x.gguf", Address("org/m", wanted="sub/x.gguf")),
        ("https://huggingface.co/org/m/#usage", Address("org/m")),
        ("https://huggingface.co/org/m/tree/main/BF16", Address("org/m", wanted="BF16")),
        ("https://huggingface.co/org/m/blob/v2/a%20b.gguf", Address("org/m", "v2", "a b.gguf")),
        (
            "https://huggingface.co/org/m/resolve/refs%2Fpr%2F1/x.gguf?download=true",
            Address("org/m", "refs/pr/1", "x.gguf"),
        ),
        ("https://huggingface.co/org/m?show_file_info=x.gguf", Address("org/m", wanted="x.gguf")),
    ],
)
def test_addresses(text, expected):
    assert parse_address(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "llama",
        "../..",
        "a/..",
        "a b/c",
        "https://example.org/a/b",
        "https://hf.co/datasets/a/b",
        "http://[",
        "a/" + "b" * 5000,
        "a/b/tree/%2E%2E/x",
    ],
    ids=range(10),
)
def test_what_is_no_address(text):
    assert refusal(parse_address, text).cause == "invalid_address"


@given(st.text("ab/:.%2e?#@[\\\0 é", max_size=16))
def test_no_text_gives_a_repository_outside_the_folder(text):
    try:
        assert is_repo_name(parse_address(text).repo)
    except RadeonChatError as error:
        assert error.finding.cause == "invalid_address"


def test_search_pages_and_keeps_the_token_at_home(hub):
    for number in range(4):
        hub.add(f"org/qwen-{number}", {}, gated=number == 1, architecture="novel" if number == 2 else "qwen3")
    hub.add("org/other", {})
    hub.link_host = hub.cdn
    with Hub(Settings(hub_token=TOKEN)) as client:
        first = client.search("Qwen")
        second = client.search("Qwen", first.more)
        assert client.search("a&limit=1 #é").hits == ()
    assert [hit.caveat for hit in first.hits] == ["", "Needs a token", "Cannot run here"]
    assert ([hit.repo for hit in second.hits], second.more) == (["org/qwen-3"], "")
    assert {server for server, _, _ in hub.requests} == {"hub"}
    query = parse_qs(urlsplit(hub.requests[-1][1]).query)
    assert (query["search"], query["limit"], query["filter"]) == (["a&limit=1 #é"], ["30"], ["gguf"])


def test_a_listing_is_grouped_into_quantisations(hub):
    sizes = {
        "README.md": 1,
        "m-Q8_0.GGUF": 80,
        "m-UD-Q4_K_XL.gguf": 45,
        "BF16/m-BF16-00001-of-00002.gguf": 100,
        "BF16/m-BF16-00002-of-00002.gguf": 60,
        "m-Q2_K-00002-of-00002.gguf": 10,
        "big-Q5_0.gguf": 55,
        "small-Q5_0.gguf": 50,
        "mmproj-F16.gguf": 5,
        "mtp-m.gguf": 5,
        "imatrix_unsloth.gguf": 5,
    }
    hub.add("a/b", {path: b"x" * size for path, size in sizes.items()}, licence="gemma")
    found = repository("A/B")
    assert (found.name, found.licence) == ("a/b", "gemma")
    assert [(variant.label, variant.bytes) for variant in found.variants] == [
        ("Q2_K", 10), ("UD-Q4_K_XL", 45), ("small-Q5_0.gguf", 50), ("big-Q5_0.gguf", 55),
        ("Q8_0", 80), ("BF16", 160),
    ]  # fmt: skip
    for wanted, size in {
        "q4_k_xl": 45,
        "bf16": 160,
        "BF16/m-BF16-00002-of-00002.gguf": 160,
        "big-q5_0": 55,
    }.items():
        assert found.variant(wanted).bytes == size
    assert "more than one" in refusal(found.variant, "Q5_0").title
    assert "UD-Q4_K_XL" in refusal(found.variant, "Q3_K").fix
    assert "m-Q2_K-00001-of-00002.gguf" in refusal(found.variant("Q2_K").require_whole).title


@pytest.mark.parametrize(
    "path",
    [
        "../../x.gguf",
        "/tmp/x.gguf",
        "a/../../x.gguf",
        "..\\x.gguf",
        "C:x.gguf",
        "nul.gguf",
        ".. /x.gguf",
        "a\n.gguf",
    ],
)
def test_a_file_name_that_leaves_the_folder_is_never_offered(hub, path):
    hub.add("a/b", {path: b"x"})
    assert refusal(repository).cause == "unsafe_path"
    hub.add("a/b", {path: b"x", "good.gguf": b"x"})
    assert [variant.label for variant in repository().variants] == ["good"]


@pytest.mark.parametrize("ignore_ranges", [False, True])
def test_a_remote_header_equals_the_local_one(hub, tmp_path, ignore_ranges):
    local = read_model(write_model(tmp_path / "m-F16.gguf", words=20_000, parts=2))
    hub.add("a/b", {f"sub/{part.name}": part for part in local.parts})
    hub.ignore_ranges, hub.cuts = ignore_ranges, [1000]
    (remote,) = remote_models()
    assert (remote.tensors, remote.metadata, remote.bytes) == (local.tensors, local.metadata, local.bytes)


def test_headers_cost_one_vocabulary_for_the_whole_repository(hub, tmp_path):
    path = write_model(tmp_path / "m.gguf", words=60_000, rows=50_000)
    hub.add("a/b", {f"m-Q{bits}_0.gguf": path for bits in (2, 4, 5, 8)})
    assert [model.vocab_size for model in remote_models()] == [60_000] * 4
    assert path.stat().st_size > 19 * 2**20
    assert hub.sent < 3 * 2**20


@pytest.mark.parametrize("place", ["settings", "environment", "file"])
def test_a_gated_repository_needs_a_token_from_any_usual_place(hub, tmp_path, monkeypatch, place):
    hub.add("a/b", {"m.gguf": write_model(tmp_path / "m.gguf")}, gated=True)
    finding = refusal(remote_models)
    assert finding.cause == "gated_repo"
    assert f"{hub.url}/a/b" in finding.fix
    if place == "environment":
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    elif place == "file":
        put(Path.home() / ".cache/huggingface/token", f"\ufeff{TOKEN}\r\n")
    assert remote_models(hub_token=TOKEN if place == "settings" else "")[0].architecture == "llama"
    assert not any("Authorization" in sent for server, _, sent in hub.requests if server == "cdn")


@pytest.mark.parametrize("token", ["hf_expired", "hf_bad\r\nX-Evil: 1", "hf_ключ"])
def test_a_bad_token_is_blamed_and_never_quoted(hub, token):
    hub.add("a/b", {"m.gguf": b"x"}, private=True)
    finding = refusal(repository, hub_token=token)
    assert finding.cause == "bad_token"
    assert "hf_" not in repr(finding)


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (401, {}, "repo_not_found"),
        (403, {}, "access_denied"),
        (403, {"X-Error-Code": "GatedRepo"}, "gated_repo"),
        (403, {"X-Error-Code": "EgressLimitReached"}, "rate_limited"),
        (404, {"X-Error-Code": "RepoNotFound"}, "repo_not_found"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "not_found"),
        (429, {"RateLimit": '"api";r=0;t=200'}, "rate_limited"),
        (500, {}, "server_error"),
        (200, {}, "bad_answer"),
    ],
)
def test_each_refusal_has_its_cause(hub, status, headers, cause):
    hub.refusals = [("api", status, headers)] * 9
    assert refusal(repository).cause == cause


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("MAX_LISTING_PAGES", "too_large"),
        ("MAX_LISTING_ENTRIES", "too_large"),
        ("MAX_ANSWER_BYTES", "bad_answer"),
    ],
)
def test_a_listing_past_a_limit_is_refused(hub, monkeypatch, limit, cause):
    hub.add("a/b", {f"m{number}.gguf": b"x" for number in range(9)})
    assert len(repository().variants) == 9
    monkeypatch.setattr(f"radeonchat.models.hub.client.{limit}", 3)
    assert refusal(repository).cause == cause


def test_a_name_that_claims_absurdly_many_parts_is_one_file(hub):
    hub.add("a/b", {"m-00001-of-99999.gguf": b"x"})
    assert [variant.missing for variant in repository().variants] == [()]


def test_a_repository_without_a_model_says_what_to_search_for(hub):
    hub.add("a/b", {"README.md": b"x", "mmproj.gguf": b"x"})
    finding = refusal(repository)
    assert (finding.cause, finding.fix) == ("no_gguf", "Search for “b GGUF”.")
