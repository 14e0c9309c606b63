"""`radeonchat ask`: one question, one answer."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, get_args

import click
from msgspec import Struct, to_builtins
from msgspec.structs import replace

from radeonchat.base.findings import Finding, failure
from radeonchat.base.load_options import MAX_CONTEXT, MAX_LAYERS, MIN_CONTEXT, Backend, KvType, LoadOptions
from radeonchat.base.settings import Settings
from radeonchat.chat.records.messages import arguments_of, new_message
from radeonchat.chat.records.presets import ASK_CACHE_KEY, Options, request_for
from radeonchat.chat.turns.materials import Materials
from radeonchat.chat.turns.runner import TurnRunner
from radeonchat.cli.ask_turn import TerminalTurn, find_tools
from radeonchat.cli.output import findings_json, json_option, note, print_json
from radeonchat.cli.running import command_runtime, wait_for
from radeonchat.cli.settings import open_settings
from radeonchat.documents import decode, encoding_guessed, read_attachments
from radeonchat.inference import TEMPLATE_NAMES, Effort, ModelRef, Request
from radeonchat.models import read_model, resolve_model
from radeonchat.runtime import Loaded
from radeonchat.tools import Toolbox

MAX_STDIN_BYTES = 32 * 2**20
_CUT_SHORT = {
    "length": "The answer stopped at --max-tokens.",
    "context_full": "The answer stopped because the context is full. Raise it with --context.",
}


class _Arguments(Struct, frozen=True):
    model: str
    prompt: str
    backend: Backend | Literal["auto"]
    device: str | None
    strict: bool
    layers: int | None
    context: int | None
    kv_type: KvType | None
    system: str
    attach: tuple[Path, ...]
    encoding: str | None
    embedding_model: str | None
    projector: Path | None
    tools: tuple[str, ...]
    require_tool: bool
    template: str | None
    max_tokens: int | None
    temperature: float | None
    seed: int | None
    reasoning: Effort | Literal["off"] | None
    draft: str | None
    no_speculation: bool
    as_json: bool

    def load_options(self, settings: Settings) -> LoadOptions:
        return LoadOptions(
            backend=None if self.backend == "auto" else self.backend,
            device=self.device,
            layers=self.layers,
            context=self.context,
            kv_type=self.kv_type,
            mtp=False if self.no_speculation else None,
            draft=str(resolve_model(self.draft, settings)) if self.draft else None,
            projector=str(self.projector.absolute()) if self.projector else None,
        )

    def request(self, model: ModelRef | None) -> Request:
        options = Options(
            self.system,
            self.temperature,
            seed=self.seed,
            max_tokens=self.max_tokens,
            thinking=self.reasoning != "off",
            reasoning_level="minimal" if self.reasoning == "off" else self.reasoning or "medium",
        )
        request = request_for(options, model, ASK_CACHE_KEY)
        return replace(
            request,
            thinking=request.thinking if self.reasoning else None,  # the template's own default
            template=self.template,
            speculation=not self.no_speculation,
            tool_choice="required" if self.require_tool else "auto",
        )


@click.command("ask", epilog='Example: radeonchat ask model.gguf "Sum this up." --attach report.pdf')
@click.argument("model")
@click.argument("prompt")
@click.option(
    "--backend", type=click.Choice(["auto", "rocm", "vulkan", "cpu"]), default="auto", show_default=True
)
@click.option("--device", metavar="ID", help="The GPU's PCI address, as `doctor` shows it.")
@click.option("--strict", is_flag=True, help="Fail rather than fall back.")
@click.option("--layers", type=click.IntRange(0, MAX_LAYERS), help="Layers on the GPU.")
@click.option(
    "--context", type=click.IntRange(MIN_CONTEXT, MAX_CONTEXT), help="Tokens that the model can hold."
)
@click.option(
    "--kv-type", type=click.Choice(["f16", "q8_0", "q4_0"]), help="Precision of the context's memory."
)
@click.option("--system", default="", metavar="TEXT", help="The system prompt.")
@click.option(
    "--attach",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A document, picture or folder; repeatable.",
)
@click.option("--encoding", metavar="NAME", help="That of the text files, in place of a guess.")
@click.option(
    "--embedding-model", metavar="MODEL", help="Searches long files by meaning as well as by keywords."
)
@click.option("--projector", type=click.Path(path_type=Path), help="In place of the one beside the model.")
@click.option(
    "--tool", "tools", multiple=True, metavar="NAME", help="Offer and allow this MCP tool; repeatable."
)
@click.option("--require-tool", is_flag=True, help="The model must begin by calling a tool.")
@click.option(
    "--template", type=click.Choice(TEMPLATE_NAMES, case_sensitive=False), help="In place of the model's own."
)
@click.option("--max-tokens", type=click.IntRange(1, MAX_CONTEXT))
@click.option("--temperature", type=click.FloatRange(0, 100))
@click.option("--seed", type=click.IntRange(0, 2**32 - 2))
@click.option(
    "--reasoning",
    type=click.Choice(["off", *get_args(Effort)]),
    help="For a model that has a switch or levels; medium by default.",
)
@click.option("--draft", metavar="MODEL", help="A smaller model that guesses ahead.")
@click.option("--no-speculation", is_flag=True, help="Do not guess ahead.")
@json_option
def command(**values: Any) -> None:
    """Answer PROMPT with MODEL. A PROMPT of - is read from standard input."""
    arguments, settings = _Arguments(**values), open_settings()
    if arguments.require_tool and not arguments.tools:
        raise click.UsageError("--require-tool needs a --tool.")
    path = resolve_model(arguments.model, settings.current)
    options = arguments.load_options(settings.current)
    if arguments.embedding_model:
        embedder = read_model(resolve_model(arguments.embedding_model, settings.current), "embedding")
        settings.override(embedding_model=str(embedder.path))
    sees = bool(arguments.attach) and bool(arguments.projector or read_model(path).projector)
    reading = read_attachments(arguments.attach, arguments.encoding, scans_as_pictures=sees)
    text, findings = _read_stdin(arguments.encoding) if arguments.prompt == "-" else (arguments.prompt, [])
    if not text.strip() and not reading.attachments:
        raise failure("invalid_request", "The prompt is empty.")
    question = new_message("user", None, text=text, attachments=reading.attachments)
    pictures = {image.sha256: image.data for image in reading.images}

    with closing(Toolbox(ask_first=False)) as toolbox:
        tool_ids, tool_findings = find_tools(toolbox, arguments.tools)
        with command_runtime(settings, warm_shaders=False) as runtime:
            loaded = wait_for(runtime.load(path, options, strict=arguments.strict))
            findings += (*reading.findings, *tool_findings)
            for finding in (*runtime.state.findings, *findings):
                note(finding.message)
            materials = Materials(
                runtime, arguments.request(runtime.selected_model), toolbox, tool_ids, pictures.get
            )
            turn = TerminalTurn(question, materials, prints=not arguments.as_json)
            turn.run()
            state = runtime.state

    for finding in turn.findings:
        note(finding.message)
    if arguments.as_json:
        every_finding = findings_json(dict.fromkeys((*state.findings, *findings, *turn.findings)))
        facts = {"requested_backend": arguments.backend, "findings": every_finding}
        return print_json(_reply_json(turn.runner) | _placement_json(loaded) | facts)
    if places := dict.fromkeys(source.place for source in turn.runner.turn.prepared.retrieval.sources):
        note(f"The model saw excerpts from: {'; '.join(places)}")
    note(f"{state.summary}\n{_CUT_SHORT.get(turn.runner.replies[-1].finish_reason, '')}".strip())


def _reply_json(runner: TurnRunner) -> dict[str, Any]:
    """The text is that of the last round. What was written is counted over all rounds."""
    reply, tools = runner.replies[-1], runner.turn.prepared.tools
    calls = [call for message in runner.path for call in message.tool_calls]
    results = [message for message in runner.path if message.role == "tool"]
    return {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "finish_reason": "length" if reply.finish_reason == "context_full" else reply.finish_reason,
        "context_full": reply.finish_reason == "context_full",
        "prompt_tokens": reply.prompt_tokens,
        "cached_tokens": reply.cached_tokens,
        "tokens": sum(each.tokens for each in runner.replies),
        "drafter": reply.drafter,
        "drafted_tokens": sum(each.drafted_tokens for each in runner.replies),
        "accepted_tokens": sum(each.accepted_tokens for each in runner.replies),
        "prompt_tokens_per_second": round(reply.prompt_tokens_per_second, 2),
        "tokens_per_second": round(reply.tokens_per_second, 2),
        "seconds_to_first_token": round(runner.replies[0].seconds_to_first_token, 3),
        "sources": to_builtins(runner.turn.prepared.retrieval.sources),
        "tool_calls": [
            {
                "server": result.tool_server,
                "name": tools[call.name].name if call.name in tools else call.name,
                "arguments": arguments_of(call),
                "result": result.text,
                "outcome": result.tool_outcome,
            }
            for call, result in zip(calls, results, strict=True)
        ],
    }


def _placement_json(loaded: Loaded) -> dict[str, Any]:
    return {
        "backend": loaded.backend,
        "device": loaded.device_name,
        "device_id": loaded.device,
        "layers": loaded.placement.layers,
        "total_layers": loaded.placement.total_layers,
        "cpu_expert_layers": loaded.placement.cpu_expert_layers,
        "gpu_bytes": sum(buffers.total for buffers in loaded.placement.gpus.values()),
        "context": loaded.placement.context,
        "kv_type": loaded.plan.kv_type,
    }


def _read_stdin(encoding: str | None) -> tuple[str, list[Finding]]:
    raw = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(raw) > MAX_STDIN_BYTES:
        raise failure("prompt_too_long", "The prompt is larger than 32 MiB.", "Send a part of it.")
    decoded = decode(raw, encoding)
    if not encoding and "\0" in decoded.text[:2]:
        title = "The prompt looks like UTF-16 without a byte-order mark."
        raise failure("invalid_request", title, "Name it with --encoding utf-16-le or utf-16-be.")
    return decoded.text, [encoding_guessed("The prompt", decoded.guessed)] if decoded.guessed else []
