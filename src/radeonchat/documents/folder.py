"""Which files of a folder are read, and which are skipped."""

import os
import re
import stat
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from radeonchat.base.text import without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.kinds import kind_of

_NAMED = 20  # for each reason
_MAX_IGNORE_BYTES = 2**20
_MOST_WILDCARDS = 8  # in one pattern; each multiplies the time that matching can take


class Listing(Struct, frozen=True):
    files: dict[str, Path]  # by name, which begins with the folder's own
    skipped: dict[str, list[str]]  # names, by reason

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"Skipped ({reason}): {some_of(names)}." for reason, names in self.skipped.items())


def some_of(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def list_folder(root: Path) -> Listing:
    """`root` is a resolved path. Raises OSError if it cannot be listed."""
    title = without_surrogates(root.name or str(root))
    listing = Listing({}, defaultdict(list))
    pending, seen = [(root, _rules_above(root))], 0
    while pending:
        folder, rules = pending.pop()
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError:
            if folder == root:
                raise
            listing.skipped["could not be read"].append(_name(folder, root))
            continue
        if (seen := seen + len(entries)) > limits.MAX_FOLDER_ENTRIES:
            raise limits.too_large(title, f"it has more than {limits.MAX_FOLDER_ENTRIES:,} entries")
        rules = [*_rules_in(folder), *rules]
        for entry in entries:
            path = Path(entry.path)
            if reason := _reason_to_skip(entry, root, rules):
                listing.skipped[reason].append(_name(path, root))
            elif entry.is_dir():
                pending.append((path, rules))
            else:
                listing.files[f"{title}/{_name(path, root)}"] = path
            if len(listing.files) > limits.MAX_FOLDER_FILES:
                raise limits.too_large(title, f"it has more than {limits.MAX_FOLDER_FILES:,} files to read")
    return Listing(dict(sorted(listing.files.items())), dict(listing.skipped))


def _name(path: Path, root: Path) -> str:
    return without_surrogates(path.relative_to(root).as_posix())


class _Rules:
    """One .gitignore file."""

    def __init__(self, folder: Path, content: bytes) -> None:
        from pathspec import GitIgnoreSpec

        def is_valid(line: str) -> bool:
            try:
                GitIgnoreSpec.from_lines([line])
            except (ValueError, re.error):
                return False  # Git passes over such a line, too
            return len(re.findall(r"\*+", line)) <= _MOST_WILDCARDS

        self._folder = folder
        lines = re.sub(rb"\*{3,}", b"**", content).decode("utf-8-sig", "surrogateescape").splitlines()
        self._patterns = GitIgnoreSpec.from_lines(filter(is_valid, lines))

    def ignores(self, path: Path, is_folder: bool) -> bool | None:
        """None if no pattern speaks of it."""
        return self._patterns.check_file(path.relative_to(self._folder).as_posix() + "/" * is_folder).include


def _rules_in(folder: Path) -> list[_Rules]:
    path = folder / ".gitignore"
    try:
        if not path.is_file():
            return []
        with path.open("rb") as file:
            return [_Rules(folder, file.read(_MAX_IGNORE_BYTES))]
    except OSError:
        return []


def _rules_above(root: Path) -> list[_Rules]:
    """Those of the repository that holds the folder, nearest first."""
    rules: list[_Rules] = []
    for folder in (root, *root.parents):
        if folder != root:
            rules += _rules_in(folder)
        if os.path.lexists(folder / ".git"):
            # A folder that was chosen although it is ignored would otherwise be empty.
            return [] if any(rule.ignores(root, is_folder=True) for rule in rules) else rules
    return []


def _reason_to_skip(entry: os.DirEntry[str], root: Path, rules: list[_Rules]) -> str | None:
    path = Path(entry.path)
    try:
        status = entry.stat(follow_symlinks=False)
        if (
            entry.name.startswith(".")
            or getattr(status, "st_file_attributes", 0) & stat.FILE_ATTRIBUTE_HIDDEN
        ):
            return "hidden"
        verdicts = (rule.ignores(path, stat.S_ISDIR(status.st_mode)) for rule in rules)
        if next((verdict for verdict in verdicts if verdict is not None), False):
            return "in .gitignore"
        # Windows' junctions are not called symbolic links, but resolve like them.
        if (entry.is_symlink() or entry.is_dir()) and (target := Path(os.path.realpath(path))) != path:
            return "a link within the folder" if target.is_relative_to(root) else "a link that leads outside"
        if entry.is_dir():
            return None
        if not entry.is_file():
            return "not a regular file"
        with path.open("rb") as file:
            kind = kind_of(file, path.suffix)
    except OSError:
        return "could not be read"
    return {"picture": "a picture", "binary": "binary"}.get(kind)
