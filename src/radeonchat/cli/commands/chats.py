"""`radeonchat chats`: the window's chats, from the command line."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import click

from radeonchat.base.findings import Finding
from radeonchat.chat.records.chats import Chat, in_order
from radeonchat.chat.records.presets import ASK_CACHE_KEY
from radeonchat.chat.storage.archive import Archive
from radeonchat.chat.storage.store import Store
from radeonchat.chat.storage.transfer import Export, Import
from radeonchat.cli.output import findings_json, json_option, note, print_json, say
from radeonchat.cli.settings import open_settings
from radeonchat.cli.table import print_table
from radeonchat.documents import delete_index

_file = click.argument("file", type=click.Path(path_type=Path))


@click.group("chats")
def command() -> None:
    """List, export and import chats."""


@command.command("list")
@json_option
def list_chats(as_json: bool) -> None:
    """List the chats: pinned ones first, then the latest."""
    with _archive() as (archive, _):
        stored = archive.path.exists()
        chats = in_order(archive.use(Store.chats).result()) if stored else []
        counts = archive.use(Store.message_counts).result() if stored else {}
    if as_json:
        print_json([_as_json(chat) | {"messages": counts.get(chat.id, 0)} for chat in chats])
    elif chats:
        rows = [(chat.name, chat.folder, str(counts.get(chat.id, 0)), _date(chat.updated)) for chat in chats]
        print_table(("Title", "Folder", "Messages", "Last used"), rows)
    else:
        note("There are no chats.")


@command.command("export")
@_file
@json_option
def export_chats(file: Path, as_json: bool) -> None:
    """Write every chat to FILE: Markdown if its name ends in .md, otherwise JSON that can be imported."""
    with _archive() as (archive, findings):
        export = Export(archive, {})
        chats = export.every_chat() if archive.path.exists() else []
        report = export.write(chats, file)
    _print(report, {"path": str(file.absolute()), "chats": len(chats)}, findings, as_json)


@command.command("import")
@_file
@json_option
def import_chats(file: Path, as_json: bool) -> None:
    """Add the chats of an exported FILE. Nothing is overwritten."""
    importing = Import()
    with _archive() as (archive, findings):
        report = importing.run(archive, file)
    counts = {
        "imported": len(importing.added),
        "already_here": importing.already_here,
        "damaged": importing.damaged,
    }
    _print(report, dict(counts), findings, as_json)


@command.command("clear-cache")
@json_option
def clear_cache(as_json: bool) -> None:
    """Delete what `ask` keeps of its prompts and files. No chat is touched."""
    from radeonchat.cli.running import command_runtime, wait_for

    with command_runtime(open_settings(), warm_shaders=False) as runtime:
        wait_for(runtime.forget_chat(ASK_CACHE_KEY))
    delete_index("")
    _print(Finding("cleared", "Cleared the cache.", severity="info"), {}, [], as_json)


@contextmanager
def _archive() -> Iterator[tuple[Archive, list[Finding]]]:
    """Also gives the damage that was found."""
    findings: list[Finding] = []
    try:
        with closing(Archive(findings.append, lambda _: None)) as archive:
            yield archive, findings
    finally:
        for finding in dict.fromkeys(findings):
            note(finding.message)


def _print(report: Finding, facts: dict[str, object], findings: list[Finding], as_json: bool) -> None:
    if not as_json:
        return say(report.message)
    problems = [*findings, report] if report.severity != "info" else findings
    print_json(facts | {"findings": findings_json(dict.fromkeys(problems))})


def _as_json(chat: Chat) -> dict[str, object]:
    return {
        "id": chat.id,
        "title": chat.name,
        "pinned": chat.pinned,
        "folder": chat.folder,
        "updated": chat.updated,
    }


def _date(seconds: float) -> str:
    with suppress(OverflowError, OSError, ValueError):  # an imported chat can claim any time
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
    return ""
