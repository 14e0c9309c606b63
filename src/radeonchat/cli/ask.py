"""`radeonchat ask`: one question, one answer."""

import sys
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.load_options import MAX_CONTEXT, MAX_LAYERS, MIN_CONTEXT, Backend, KvType, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.chat.presets import Options, sampling_for
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.running import command_runtime, wait_for
from radeonchat.documents import decoded_text, read_attachment, with_attachments
from radeonchat.inference import TEMPLATE_NAMES, Delta, Message, ReplyEvent, Request
from radeonchat.models import resolve_model

MAX_STDIN_BYTES = 32 * 2**20
_CUT_SHORT = {
    "length": "The answer stopped at --max-tokens.",
    "context_full": "The answer stopped because the context is full. Raise it with --context.",
}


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
    "--attach", multiple=True, type=click.Path(path_type=Path), help="A text, PDF or DOCX file; repeatable."
)
@click.option(
    "--template", type=click.Choice(TEMPLATE_NAMES, case_sensitive=False), help="In place of the model's own."
)
@click.option("--max-tokens", type=click.IntRange(1, MAX_CONTEXT))
@click.option("--temperature", type=click.FloatRange(0, 100))
@click.option("--seed", type=click.IntRange(0, 2**32 - 2))
@click.option("--no-speculation", is_flag=True, help="Do not guess ahead from the prompt's text.")
@json_option
def command(
    model: str, prompt: str, backend: Backend | Literal["auto"], device: str | None, strict: bool,
    layers: int | None, context: int | None, kv_type: KvType | None, system: str, attach: tuple[Path, ...],
    template: str | None, max_tokens: int | None, temperature: float | None, seed: int | None,
    no_speculation: bool, as_json: bool,
) -> None:  # fmt: skip
    """Answer PROMPT with MODEL. A PROMPT of - is read from standard input."""
    settings = SettingsStore()
    path = resolve_model(model, settings.current)
    question = with_attachments(_read_stdin() if prompt == "-" else prompt, map(read_attachment, attach))
    if not question.strip():
        raise failure("invalid_request", "The prompt is empty.")
    messages = (Message.of("system", system),) * bool(system) + (Message.of("user", question),)
    chosen = None if backend == "auto" else backend
    options = LoadOptions(backend=chosen, device=device, layers=layers, context=context, kv_type=kv_type)

    with command_runtime(settings, warm_shaders=False) as runtime:
        loaded = wait_for(runtime.load(path, options, strict=strict))
        for finding in runtime.state.findings:
            note(finding.message)
        sampling = replace(sampling_for(Options(), runtime.state), seed=seed)
        request = Request(
            messages,
            sampling=sampling if temperature is None else replace(sampling, temperature=temperature),
            max_tokens=max_tokens,
            template=template,
            speculation=not no_speculation,
            cache_key="ask",
        )
        reply = wait_for(runtime.complete(request, None if as_json else _print_text))
        state = runtime.state

    if not as_json and reply.text:
        say()
    if reply.error:
        raise RadeonChatError(reply.error)
    if not as_json:
        note(f"{state.summary}\n{_CUT_SHORT.get(reply.finish_reason, '')}".strip())
        return
    print_json(
        {
            "text": reply.text,
            "reasoning": reply.reasoning,
            "finish_reason": "length" if reply.finish_reason == "context_full" else reply.finish_reason,
            "context_full": reply.finish_reason == "context_full",
            "requested_backend": backend,
            "backend": loaded.backend,
            "device": loaded.device_name,
            "device_id": loaded.device,
            "layers": loaded.placement.layers,
            "total_layers": loaded.placement.total_layers,
            "cpu_expert_layers": loaded.placement.cpu_expert_layers,
            "gpu_bytes": sum(buffers.total for buffers in loaded.placement.gpus.values()),
            "context": loaded.placement.context,
            "kv_type": loaded.plan.kv_type,
            "prompt_tokens": reply.prompt_tokens,
            "cached_tokens": reply.cached_tokens,
            "tokens": reply.tokens,
            "drafted_tokens": reply.drafted_tokens,
            "prompt_tokens_per_second": round(reply.prompt_tokens_per_second, 2),
            "tokens_per_second": round(reply.tokens_per_second, 2),
            "findings": findings_json(state.findings),
        }
    )


def _print_text(event: ReplyEvent) -> None:
    if isinstance(event, Delta):
        say(event.text, end="")


def _read_stdin() -> str:
    raw = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(raw) > MAX_STDIN_BYTES:
        raise failure("prompt_too_long", "The prompt is larger than 32 MiB.", "Send a part of it.")
    return decoded_text(raw) or raw.decode(errors="replace")
