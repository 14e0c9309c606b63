"""The settings that connect each well-known program to the API."""

import json
import shlex
import sys
from collections.abc import Callable

from msgspec import Struct

from radeonchat.base.findings import Finding

MODEL = "local"  # any name means the model in use, so the settings outlast a change of model
_MAX_OUTPUT = 8192


class Connection(Struct, frozen=True):
    url: str  # without "/v1"
    key: str
    context: int
    sees: bool = False

    @property
    def v1(self) -> str:
        return f"{self.url}/v1"

    @property
    def token(self) -> str:
        """Most programs insist on a key, even where none is needed."""
        return self.key or "none"

    @property
    def output(self) -> int:
        return min(_MAX_OUTPUT, self.context // 4)


class Step(Struct, frozen=True):
    """Something to copy: the content of `file`, or else a command or a form's fields."""

    caption: str
    text: str
    file: str = ""


class Client(Struct, frozen=True):
    name: str
    least_context: int  # for its own instructions and tools, with room to work
    steps: Callable[[Connection], tuple[Step, ...]]

    def shortage(self, context: int) -> Finding | None:
        if context >= self.least_context:
            return None
        title = f"The context of {context:,} tokens is too small for {self.name}."
        fix = f"It needs about {self.least_context:,}. Copy the settings again after a change."
        return Finding("context_too_small", title, fix, "warning", action="grow_context")


def _command(variables: dict[str, object], *lines: list[str], caption: str = "Run in your project") -> Step:
    """For PowerShell on Windows, and otherwise for a POSIX shell."""
    if sys.platform == "win32":
        settings = [
            f"$env:{name} = {_for_powershell(str(value), always=True)}\n" for name, value in variables.items()
        ]
        words = " `\n  ".join(" ".join(map(_for_powershell, line)) for line in lines)
        return Step(f"{caption}, in PowerShell", "".join(settings) + words)
    settings = [f"{name}={shlex.quote(str(value))} \\\n" for name, value in variables.items()]
    return Step(caption, "".join(settings) + " \\\n  ".join(map(shlex.join, lines)))


def _for_powershell(word: str, *, always: bool = False) -> str:
    plain = not always and word.replace("-", "").isalnum()
    return word if plain else "'" + word.replace("'", "''") + "'"


def _json_file(caption: str, file: str, content: object) -> Step:
    return Step(caption.format(file), json.dumps(content, indent=2), file)


def _claude_code(api: Connection) -> tuple[Step, ...]:
    variables = {
        "ANTHROPIC_BASE_URL": api.url,
        "ANTHROPIC_AUTH_TOKEN": api.token,
        "ANTHROPIC_MODEL": MODEL,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": api.context,
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": api.output,
        "CLAUDE_CODE_ATTRIBUTION_HEADER": 0,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
    }
    return (_command(variables, ["claude"]),)


def _codex(api: Connection) -> tuple[Step, ...]:
    provider = {
        "name": "RadeonChat",
        "base_url": api.v1,
        "wire_api": "responses",
        "env_key": "RADEONCHAT_API_KEY",
    }
    settings = {"model": MODEL, "model_provider": "radeonchat", "model_context_window": api.context}
    settings |= {f"model_providers.radeonchat.{name}": value for name, value in provider.items()}
    lines = (["-c", f"{name}={value}"] for name, value in (settings | {"web_search": "disabled"}).items())
    return (_command({"RADEONCHAT_API_KEY": api.token}, ["codex"], *lines),)


def _opencode(api: Connection) -> tuple[Step, ...]:
    model: dict[str, object] = {"limit": {"context": api.context, "output": api.output}}
    if api.sees:
        model["modalities"] = {"input": ["text", "image"], "output": ["text"]}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": api.v1, "apiKey": api.token},
        "models": {MODEL: model},
    }
    content = {"model": f"radeonchat/{MODEL}", "provider": {"radeonchat": provider}}
    return (_json_file("Save in your project as {}", "opencode.json", content),)


def _cline(api: Connection) -> tuple[Step, ...]:
    fields = (
        f"Base URL: {api.v1}\nAPI Key: {api.token}\nModel ID: {MODEL}\nContext Window Size: {api.context}"
    )
    words = ["cline", "auth", "-p", "openai-compatible", "-k", api.token, "-m", MODEL, "-b", api.v1]
    return (
        Step("In the editor, choose the provider OpenAI Compatible and enter", fields),
        _command({}, words, caption="For its command line, run once"),
    )


def _continue(api: Connection) -> tuple[Step, ...]:
    content = f"""\
name: RadeonChat
version: 1.0.0
schema: v1
models:
  - name: RadeonChat
    provider: openai
    model: {MODEL}
    apiBase: {json.dumps(api.v1)}
    apiKey: {json.dumps(api.token)}
    capabilities: [tool_use{", image_input" * api.sees}]
    defaultCompletionOptions:
      contextLength: {api.context}
      maxTokens: {api.output}"""
    return (Step("Save as ~/.continue/config.yaml, or add the model to yours", content, "config.yaml"),)


def _aider(api: Connection) -> tuple[Step, ...]:
    limits = {"max_input_tokens": api.context, "max_output_tokens": api.output, "supports_vision": api.sees}
    metadata = {f"openai/{MODEL}": {**limits, "litellm_provider": "openai", "mode": "chat"}}
    variables: dict[str, object] = {"OPENAI_API_BASE": api.v1, "OPENAI_API_KEY": api.token}
    return (
        _json_file("Save in your project as {}", ".aider.model.metadata.json", metadata),
        _command(variables, ["aider", "--model", f"openai/{MODEL}"], caption="Then run there"),
    )


def _zed(api: Connection) -> tuple[Step, ...]:
    able = {"tools": True, "images": api.sees, "parallel_tool_calls": False, "prompt_cache_key": False}
    model = {"name": MODEL, "max_tokens": api.context, "capabilities": able}
    provider = {"api_url": api.v1, "available_models": [model]}
    content = {"language_models": {"openai_compatible": {"RadeonChat": provider}}}
    return (
        _json_file("Add to Zed's {}", "settings.json", content),
        Step("In the agent's settings, give RadeonChat this key", api.token),
    )


def _open_webui(api: Connection) -> tuple[Step, ...]:
    caption = "In Admin Settings, under Connections, add an OpenAI connection"
    return (Step(caption, f"URL: {api.v1}\nKey: {api.token}"),)


CLIENTS = (
    Client("Claude Code", 49152, _claude_code),
    Client("Codex", 32768, _codex),
    Client("opencode", 24576, _opencode),
    Client("Cline", 32768, _cline),
    Client("Continue", 16384, _continue),
    Client("aider", 8192, _aider),
    Client("Zed", 24576, _zed),
    Client("Open WebUI", 4096, _open_webui),
)
