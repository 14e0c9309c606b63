"""radeonchat serve: the OpenAI-compatible API without a window."""

import signal
import time
from contextlib import ExitStack, suppress
from typing import Literal

import click
from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import MAX_CONTEXT, MAX_LAYERS, MIN_CONTEXT, Backend, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.running import command_runtime, wait_for
from radeonchat.models import resolve_model
from radeonchat.runtime import Runtime
from radeonchat.server import LOOPBACK, ApiService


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
@json_option
def command(
    model: str,
    port: int | None,
    host: str,
    api_key: str | None,
    context: int | None,
    backend: Backend | Literal["auto"] | None,
    layers: int | None,
    as_json: bool,
) -> None:
    """Serve MODEL over an OpenAI-compatible API until Ctrl+C.

    The port, the key and the model's settings are the window's, unless given here.

    \b
    radeonchat serve model.gguf --context 16384
    """
    settings = SettingsStore()
    path = resolve_model(model, settings.current)
    options = settings.current.model_wishes.get(str(path), LoadOptions())
    options = replace(
        options, context=context or options.context, layers=options.layers if layers is None else layers
    )
    if backend is not None:
        options = replace(options, backend=None if backend == "auto" else backend)
    with ExitStack() as stack:
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        runtime = stack.enter_context(command_runtime(settings, warm_shaders=True))
        service = ApiService(runtime, settings)
        stack.callback(service.stop)
        # Before the load, so that a port in use is reported at once.
        url = service.start(host, port, api_key)
        wait_for(runtime.load(path, options))
        with suppress(KeyboardInterrupt):
            _announce(url, runtime, as_json)
            _report_findings(runtime)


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
