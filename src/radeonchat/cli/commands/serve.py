"""radeonchat serve: the API without a window."""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import MAX_CONTEXT, MAX_LAYERS, MAX_SLOTS, MIN_CONTEXT, Backend, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.running import command_runtime, loading
from radeonchat.cli.settings import open_settings
from radeonchat.models import read_model, resolve_model
from radeonchat.runtime import Runtime
from radeonchat.server import LOOPBACK, ApiService, parse_origin


@click.command()
@click.argument("model")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="0 picks a free one.")
@click.option("--host", default=LOOPBACK, metavar="ADDRESS", help="Anything but loopback needs a key.")
@click.option(
    "--api-key", envvar="RADEONCHAT_API_KEY", show_envvar=True, metavar="KEY", help="For clients to send."
)
@click.option("--context", type=click.IntRange(MIN_CONTEXT, MAX_CONTEXT), metavar="N", help="In tokens.")
@click.option("--backend", type=click.Choice(["auto", "rocm", "vulkan", "cpu"], case_sensitive=False))
@click.option("--layers", type=click.IntRange(0, MAX_LAYERS), metavar="N", help="Layers on the GPU.")
@click.option("--parallel", type=click.IntRange(1, MAX_SLOTS), metavar="N", help="Requests answered at once.")
@click.option("--draft", metavar="MODEL", help="A smaller model that guesses ahead.")
@click.option("--no-speculation", is_flag=True, help="Never guess ahead.")
@click.option("--projector", type=click.Path(path_type=Path), metavar="FILE", help="Lets the model see.")
@click.option("--embedding-model", metavar="MODEL", help="Answers requests for embeddings.")
@click.option("--switch-models/--no-switch-models", default=None, help="Load the model that a request names.")
@click.option("--origin", "origins", multiple=True, metavar="URL", help="A web page that may use the API.")
@json_option
def command(
    model: str,
    port: int | None,
    host: str,
    api_key: str | None,
    context: int | None,
    backend: Backend | Literal["auto"] | None,
    layers: int | None,
    parallel: int | None,
    draft: str | None,
    no_speculation: bool,
    projector: Path | None,
    embedding_model: str | None,
    switch_models: bool | None,
    origins: tuple[str, ...],
    as_json: bool,
) -> None:
    """Serve MODEL over the APIs of OpenAI, Anthropic and Ollama until Ctrl+C.

    What is not given here is as in the window.

    \b
    radeonchat serve model.gguf --context 16384
    """
    settings = open_settings()
    _override(settings, embedding_model, switch_models, origins)
    path = resolve_model(model, settings.current)
    options = settings.current.model_wishes.get(str(path), LoadOptions())
    options = replace(
        options,
        context=context or options.context,
        layers=options.layers if layers is None else layers,
        slots=parallel or options.slots,
        draft=str(resolve_model(draft, settings.current)) if draft else options.draft,
        projector=str(projector.absolute()) if projector else options.projector,
    )
    if no_speculation:
        settings.override(speculation=False)
        options = replace(options, draft=None)
    if backend is not None:
        options = replace(options, backend=None if backend == "auto" else backend)
    with ExitStack() as stack:
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # ends it as Ctrl+C does
        stack.callback(signal.signal, signal.SIGTERM, usual)
        runtime = stack.enter_context(command_runtime(settings, warm_shaders=True))
        service = ApiService(runtime, settings)
        stack.callback(service.stop)
        with loading(runtime, path, options):  # a port in use is reported without waiting for it
            url = service.start(host, port, api_key)
        with suppress(KeyboardInterrupt):
            _announce(url, runtime, as_json)
            _report_findings(runtime)


def _override(
    settings: SettingsStore, embedder: str | None, switch_models: bool | None, origins: tuple[str, ...]
) -> None:
    if embedder is not None:
        embedding_model = read_model(resolve_model(embedder, settings.current), "embedding")
        settings.override(embedding_model=str(embedding_model.path))
    if switch_models is not None:
        settings.override(switch_models=switch_models)
    settings.override(api_origins=(*settings.current.api_origins, *map(parse_origin, origins)))


def _announce(url: str, runtime: Runtime, as_json: bool) -> None:
    state = runtime.state
    name = state.model and state.model.name
    if as_json:
        print_json({"url": url, "model": name, "findings": findings_json(state.findings)})
    else:
        say(f"{url}/v1")
    note(f"Serving {name} ({state.summary}). Ctrl+C stops.")


def _report_findings(runtime: Runtime) -> None:
    """For ever: a fallback or a spill can come at any time."""
    told: tuple[Finding, ...] = ()
    while True:
        findings = runtime.state.findings
        for finding in findings:
            if finding not in told:
                note(finding.message)
        told = findings
        time.sleep(1)
