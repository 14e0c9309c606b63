"""/v1/completions: raw text continued, or a gap in it filled."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from radeonchat.inference import Delta, Logprob, Reply, Request
from radeonchat.server.dialects.dialect import FindModel
from radeonchat.server.dialects.openai.common import Common, Completion, common_request
from radeonchat.server.dialects.parameters import Alternatives, read_parameters
from radeonchat.server.dialects.translation import with_prompt
from radeonchat.server.dialects.wire import Json, logprob_entries
from radeonchat.server.errors import unsupported

_DEFAULT_TOKENS = 16  # as at OpenAI: a bare prompt has no natural end


class TextParameters(Common, kw_only=True):
    prompt: str | Annotated[list[str], Meta(min_length=1, max_length=1)]
    suffix: str = ""
    echo: bool = False
    logprobs: bool | Alternatives = False


class TextDialect(Completion):
    _prefix, _whole_object, _chunk_object = "cmpl-", "text_completion", "text_completion"
    _echo, _offset = "", 0

    def parse(self, body: bytes, find_model: FindModel) -> Request:
        given = read_parameters(body, TextParameters, self._note)
        prompt = given.prompt if isinstance(given.prompt, str) else given.prompt[0]
        logprobs = None if given.logprobs is False else int(given.logprobs)
        if given.echo and logprobs is not None:
            raise unsupported("logprobs", "is not supported with `echo`: the prompt's tokens are not scored")
        if (given.max_tokens, given.max_completion_tokens, given.n_predict) == (None, None, None):
            given.max_tokens = _DEFAULT_TOKENS
        self._echo, self._offset = prompt if given.echo else "", len(prompt)
        request = with_prompt(common_request(given, self._find(given, find_model)), prompt, given.suffix)
        return replace(request, logprobs=logprobs)

    def _opening(self) -> Json:
        return {"text": self._echo}

    def _piece(self, delta: Delta) -> Json | None:
        return {"text": delta.text} if delta.text or delta.logprobs else None

    def _closing(self, reply: Reply) -> list[Json]:
        return [{"text": ""}]

    def _content(self, reply: Reply) -> Json:
        return {"text": self._echo + reply.text}

    def _logprobs(self, logprobs: tuple[Logprob, ...]) -> Json:
        entries, offsets = logprob_entries(logprobs), []
        for entry in entries:
            offsets.append(self._offset)
            self._offset += len(entry["token"])
        return {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [{top["token"]: top["logprob"] for top in e["top_logprobs"]} for e in entries],
            "text_offset": offsets,
        }
