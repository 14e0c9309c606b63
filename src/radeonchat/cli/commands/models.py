"""`radeonchat models`: the library, and searching the hub."""

from pathlib import Path

import click
import msgspec

from radeonchat.app.advice.recommend import library_fits
from radeonchat.base.settings import Settings
from radeonchat.base.text import format_bytes
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.settings import open_settings
from radeonchat.cli.table import print_table
from radeonchat.hardware import detect
from radeonchat.models import (
    TINY_MODEL,
    Hub,
    delete_model,
    resolve_model,
    scan_library,
    with_folder,
    without_folder,
)
from radeonchat.runtime import estimate_budget


@click.command()
@click.option("--search", metavar="WORDS", help="Search Hugging Face instead of this computer.")
@click.option(
    "--add-folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Look here too, from now on.",
)
@click.option(
    "--remove-folder", type=click.Path(path_type=Path), help="Stop looking here. No file is touched."
)
@click.option("--delete", metavar="MODEL", help="Delete a model that RadeonChat downloaded.")
@click.option("--all", "everything", is_flag=True, help="With --json, also list what cannot be used.")
@json_option
def command(
    search: str | None,
    add_folder: Path | None,
    remove_folder: Path | None,
    delete: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """List the models on this computer, with how each would fit.

    It looks in RadeonChat's own folder, in folders that you add, and in those of Ollama, LM Studio,
    Jan, GPT4All, Lemonade, llama.cpp and the Hugging Face cache.
    """
    store = open_settings()
    if add_folder is not None:
        store.save(model_folders=with_folder(store.current, add_folder))
    if remove_folder is not None:
        store.save(model_folders=without_folder(store.current, remove_folder))
    if delete is not None:
        path = resolve_model(delete, store.current, usable=False)
        delete_model(path)
        note(f"Deleted {path}.")
    if search is not None:
        _search(search, store.current, as_json)
    else:
        _list(store.current, as_json, everything)


def _list(settings: Settings, as_json: bool, everything: bool) -> None:
    entries = scan_library(settings, embedders=True)
    usable = [entry for entry in entries if entry.problem is None]
    fits = library_fits(usable, estimate_budget(detect(), settings)) if usable else {}
    rows = [(entry, fits.get(entry.path)) for entry in (entries if as_json and everything else usable)]
    if as_json:
        print_json(
            [
                {
                    "name": entry.name,
                    "path": str(entry.path),
                    "source": entry.source,
                    "bytes": entry.bytes,
                    "quantisation": entry.quantisation,
                    "other_names": entry.other_names,
                    "capabilities": entry.capabilities,
                    "fit": fit and fit.level,
                    "tokens_per_second": fit and fit.tokens_per_second,
                    "deletable": entry.deletable,
                    "problem": entry.problem and findings_json([entry.problem])[0],
                }
                for entry, fit in rows
            ]
        )
    elif rows:
        print_table(
            ("NAME", "SIZE", "QUANTISATION", "SOURCE", "FIT", "SPEED", "ABILITIES"),
            [
                (
                    e.name,
                    format_bytes(e.bytes),
                    e.quantisation,
                    e.source,
                    *((fit.text, fit.speed) if fit else ("", "")),
                    ", ".join(e.capabilities),
                )
                for e, fit in rows
            ],
        )
    else:
        say(f"No models yet. To try a tiny one: radeonchat pull {TINY_MODEL.address}")
    for entry in entries:
        if entry.problem is not None:
            note(f"{entry.name} ({entry.source}): {entry.problem.message}")


def _search(words: str, settings: Settings, as_json: bool) -> None:
    with Hub(settings) as hub:
        hits = hub.search(words).hits
    if as_json:
        print_json(msgspec.to_builtins(hits))
    elif hits:
        rows = [(hit.repo, f"{hit.downloads:,}", hit.licence, hit.caveat) for hit in hits]
        print_table(("REPOSITORY", "DOWNLOADS", "LICENCE", "NOTE"), rows)
    else:
        say("Nothing found.")
