"""`radeonchat tools`, and tools in `ask`."""

import json

from tests.cli.test_ask import failure_of, radeonchat
from tests.tools.servers import PATIENT, TIME, odd, write_config


def test_tools_are_listed_beside_what_is_wrong(tmp_path):
    assert json.loads(radeonchat("tools", "--json").stdout)["tools"] == []
    write_config(
        odd=odd(tmp_path), lost={"command": "no-such-program"}, bad={}, off={"command": "x", "disabled": True}
    )
    result = json.loads(radeonchat("tools", "--json").stdout)
    assert (result["tools"][0]["server"], result["tools"][0]["name"]) == ("odd", "echo")
    assert [finding["cause"] for finding in result["findings"]] == ["bad_tool_config", "tool_server_missing"]


def test_a_real_model_is_made_to_call_the_real_time_server(smol_model):
    write_config(time=TIME | PATIENT)
    options = ["--tool", "get_current_time", "--require-tool", "--temperature=0", "--max-tokens=60", "--json"]
    done = radeonchat("ask", smol_model, "What time is it in the timezone UTC?", "--backend", "cpu", *options)
    result = json.loads(done.stdout)
    call = result["tool_calls"][0]
    assert (call["server"], call["name"]) == ("time", "get_current_time")
    assert list(call["arguments"]) == ["timezone"]
    assert call["outcome"] == "done" and "datetime" in call["result"]
    assert result["cached_tokens"] > result["prompt_tokens"] / 2


def test_a_tool_keeps_its_own_name_although_the_model_calls_it_by_a_plainer_one(tiny, tmp_path):
    write_config(odd=odd(tmp_path, "oddly named"))
    options = ["--tool", "files/list.all", "--require-tool", "--template", "ChatML", "--max-tokens", 150]
    done = radeonchat("ask", tiny(), "Hi", "--backend", "cpu", "--temperature", 0, *options, "--json")
    [call] = json.loads(done.stdout)["tool_calls"]
    assert (call["name"], call["outcome"]) == ("files/list.all", "done")


def test_a_tool_that_is_unknown_or_ambiguous_is_refused_before_the_model_loads(tiny, tmp_path):
    write_config(one=odd(tmp_path), two=odd(tmp_path))
    assert "one/echo or two/echo" in failure_of(tiny(), "Hi", "--tool", "echo")["message"]
    assert failure_of(tiny(), "Hi", "--tool", "one/other")["cause"] == "tool_not_found"
    assert failure_of(tiny(), "Hi", "--require-tool")["cause"] == "usage"
