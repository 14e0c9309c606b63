"""Six clients of the API, in four dialects, are at work beside the window when something strikes."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from benchmarks.soak.app import HANG_SECONDS, Broken, under_load
from benchmarks.soak.faults.processes import signal_workers, strike

_TOKENS = 40
_QUESTION = [{"role": "user", "content": "Hello"}]
# Each route's body, and what its stream ends with.
_DIALECTS = {
    "/v1/chat/completions": ({"messages": _QUESTION, "max_tokens": _TOKENS}, "data: [DONE]"),
    "/v1/messages": ({"messages": _QUESTION, "max_tokens": _TOKENS}, "event: message_stop"),
    "/v1/responses": ({"input": "Hello", "max_output_tokens": _TOKENS}, "event: response.incomplete"),
    "/api/chat": (
        {"messages": _QUESTION, "options": {"num_predict": _TOKENS, "temperature": 0}},
        '"done":true',
    ),
}
# How a client that stays may fare.
_ALLOWED = {
    "clients hang up": {"answered"},
    "worker killed": {"answered", "error"},
    "worker frozen": {"answered", "error"},
    "unloaded": {"answered", "error"},
    "app killed": {"answered", "cut off"},
}


def _ask(url, route, model="any", stream=False, hangs_up=False):
    body, ending = _DIALECTS[route]
    content = json.dumps(body | {"model": model, "stream": stream or hangs_up, "temperature": 0})
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=under_load(HANG_SECONDS))) as connection:
        try:
            connection.request("POST", route, content, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                text = response.read(1 if hangs_up else None).decode()
        except TimeoutError:
            raise Broken("hang", "a client got neither an answer nor an error") from None
        except (OSError, HTTPException):
            return "cut off"
    if hangs_up:
        return "hung up"
    if re.search(r'"error":\s*[{"]', text) and (stream or response.status >= 500):
        return "error"
    if response.status == 200 and (ending in text if stream else json.loads(text)):
        return "answered"
    return f"{route} gave {response.status}: {text[-300:]}"


def clients_at_work(app, random):
    blow, second_model = random.choice(list(_ALLOWED)), random.random() < 0.3
    url = app.do("start_api")["api"]
    with ThreadPoolExecutor(6) as pool:
        asked = [
            pool.submit(
                _ask,
                url,
                random.choice(list(_DIALECTS)),
                "other" if second_model and number >= 4 else "any",
                stream=random.random() < 0.5,
                hangs_up=blow == "clients hang up" and number % 2,
            )
            for number in range(6)
        ]
        app.send(reply_tokens=_TOKENS)
        models = 2 if second_model else 1
        seen = app.aim(
            lambda seen: (
                (seen["requests"] > 1 and seen["phase"] != "reading" and len(seen["running"]) >= models)
                or all(each.done() for each in asked)
            )
        )
        if blow == "unloaded":
            app.do("menu", "unload")
        elif blow == "worker frozen":
            signal_workers(app, signal.SIGSTOP)
            app.until(lambda seen: not seen["requests"], "the frozen worker to be given up")
            app.do("menu", "unload")  # one that was idle has not been found out
        elif blow != "clients hang up":
            strike(app, blow)
        outcomes = {each.result() for each in asked}
    if wrong := outcomes - _ALLOWED[blow] - {"hung up"}:
        raise Broken("unexplained", f"{blow}: {wrong}")
    app.until(lambda seen: not seen["requests"], "the slots to be free")
    app.choose_model()
    if (outcome := _ask(app.seen["api"] or app.do("start_api")["api"], "/api/chat")) != "answered":
        raise Broken("unrecovered", f"the next client: {outcome}")
    where = ("serving two models" if second_model else "serving") if seen["requests"] > 1 else "idle"
    return blow, where
