"""`radeonchat pull`: downloads a model, or shows what there is to download."""

from pathlib import Path

import click
from msgspec.structs import replace

from radeonchat.base.download import Progress
from radeonchat.base.findings import RadeonChatError
from radeonchat.base.settings import Settings
from radeonchat.base.text import format_bytes
from radeonchat.cli.output import json_option, note, print_json, say, show_progress
from radeonchat.cli.settings import open_settings
from radeonchat.cli.table import print_table
from radeonchat.models import Hub, Receipt, Repository, Variant, fetch, order_address, parse_address


@click.command()
@click.argument("address", metavar="REPO[:QUANT]")
@click.option(
    "--list", "only_list", is_flag=True, help="Show each quantisation's size and fit; download nothing."
)
@click.option("--folder", type=click.Path(file_okay=False, path_type=Path), help="Save under this folder.")
@click.option("--force", is_flag=True, help="Download even a model that this version cannot run.")
@json_option
def command(address: str, only_list: bool, folder: Path | None, force: bool, as_json: bool) -> None:
    """Download a model from Hugging Face.

    REPO may also be the address of a repository or a file. Without QUANT, the best one that fits
    this computer is taken. An interrupted download carries on when the command is run again.

    \b
      radeonchat pull unsloth/Qwen3.5-4B-GGUF
      radeonchat pull unsloth/Qwen3-0.6B-GGUF:Q4_0
    """
    settings = open_settings().current
    if folder is not None:
        settings = replace(settings, download_folder=str(folder))
    if only_list:
        _list(address, settings, as_json)
        return
    receipt = _order(address, settings, force)
    note(f"{receipt.title}: {format_bytes(receipt.bytes)}, licence {receipt.licence or 'not stated'}.")
    if receipt.companions:
        note(f"With it: {', '.join(file.path for file in receipt.companions)}.")
    try:
        path = fetch(receipt, settings, _show)
    finally:
        show_progress("")
    if as_json:
        print_json(
            {
                "path": str(path),
                "quantisation": receipt.variant.label,
                "licence": receipt.licence,
                "companions": [str(receipt.folder / file.path) for file in receipt.companions],
            }
        )
    else:
        say(str(path))


def _order(address: str, settings: Settings, force: bool) -> Receipt:
    def choose(hub: Hub, repository: Repository) -> Variant:
        from radeonchat.app.advice.recommend import best_variant
        from radeonchat.runtime import current_budget

        note(f"Choosing among {len(repository.variants)} quantisations…")
        return best_variant(hub, repository, current_budget(settings))

    try:
        return order_address(address, settings, choose=choose, any_architecture=force)
    except RadeonChatError as error:
        if error.finding.cause != "unsupported_architecture":
            raise
        raise RadeonChatError(replace(error.finding, fix="Add --force to download it anyway.")) from None


def _show(progress: Progress) -> None:
    percent = f"{progress.done / progress.total:.0%}" if progress.total else ""
    show_progress(f"{progress.label} {percent}  {progress.summary if progress.bytes_per_second else ''}")


def _list(address: str, settings: Settings, as_json: bool) -> None:
    from radeonchat.app.advice.recommend import offers, preselect
    from radeonchat.runtime import current_budget

    with Hub(settings) as hub:
        repository = hub.repository(parse_address(address))
        found = list(offers(hub, repository, current_budget(settings)))
    best = preselect(found)
    if as_json:
        rows = [
            {
                "name": offer.variant.label,
                "bytes": offer.variant.bytes,
                "fit": offer.fit and offer.fit.level,
                "tokens_per_second": offer.fit and offer.fit.tokens_per_second,
                "problem": offer.problem and offer.problem.message,
            }
            for offer in found
        ]
        print_json({"licence": repository.licence, "preselected": best.variant.label, "quantisations": rows})
        return
    say(f"{repository.name}, licence {repository.licence or 'not stated'}")
    print_table(
        ("", "QUANTISATION", "SIZE", "SPEED", "FIT"),
        [
            (
                "*" if offer is best else "",
                offer.variant.label,
                format_bytes(offer.variant.bytes),
                offer.fit.speed if offer.fit and not offer.problem else "",
                offer.problem.title if offer.problem else offer.verdict,
            )
            for offer in found
        ],
    )
