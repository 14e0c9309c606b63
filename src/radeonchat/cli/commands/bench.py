"""`radeonchat bench`: race the backends on one model."""

import click

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import MAX_CONTEXT, MIN_CONTEXT, LoadOptions
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.running import command_runtime, wait_for
from radeonchat.cli.settings import open_settings
from radeonchat.models import resolve_model
from radeonchat.runtime import Run, race_table


@click.command("bench")
@click.argument("model")
@click.option(
    "--context", type=click.IntRange(MIN_CONTEXT, MAX_CONTEXT), help="Tokens that the model can hold."
)
@json_option
def command(model: str, context: int | None, as_json: bool) -> None:
    """Find the fastest way to run MODEL here, and use it from now on.

    Every backend that works is timed with flash attention on and off, and the best of them with other
    splits, micro-batches and MTP. The winner takes the least time to read 1,000 tokens and write 300.
    """
    settings = open_settings()
    path = resolve_model(model, settings.current)
    with command_runtime(settings, warm_shaders=False) as runtime:
        wait_for(runtime.load(path, LoadOptions(context=context)))
        findings = runtime.state.findings
        race = wait_for(runtime.find_fastest(lambda text, fraction: note(f"{fraction:4.0%}  {text}")))
    if race.unsaved:
        (note if as_json else say)(race_table(race))
        raise RadeonChatError(race.unsaved)
    finished = [run for run in race.runs if not run.problem]
    problems = dict.fromkeys([*findings, *(run.problem for run in race.runs if run.problem)])
    if as_json:
        print_json(
            {
                "runs": [_run_json(run) for run in finished],
                "winner": race.winner.backend,
                "winner_flash_attention": race.winner.flash_attention,
                "winner_variant": race.winner.variant or None,
                "changed": race.changed,
                "findings": findings_json(problems),
            }
        )
        return
    say(race_table(race))
    for problem in problems:
        note(problem.message)


def _run_json(run: Run) -> dict[str, object]:
    return {
        "backend": run.backend,
        "flash_attention": run.flash_attention,
        "variant": run.variant or None,
        "prompt_tokens_per_second": round(run.prompt_tokens_per_second, 2),
        "tokens_per_second": round(run.tokens_per_second, 2),
        "exchange_seconds": round(run.exchange_seconds, 3),
        "tokens_per_joule": run.tokens_per_joule and round(run.tokens_per_joule, 3),
    }
