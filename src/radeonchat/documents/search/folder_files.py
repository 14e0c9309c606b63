"""The files of attached folders as they are now. Only those that have changed are read again."""

from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.folder import list_folder, some_of
from radeonchat.documents.reading import Reader
from radeonchat.documents.search.index import Index
from radeonchat.documents.search.work import Work

_DETAILED_FILES = 200


class FolderFiles:
    """Warns of skipped or incomplete files when any was read anew, or every time with `repeats`."""

    def __init__(self, work: Work, index: Index, *, repeats: bool) -> None:
        self._work, self._index, self._gives_remarks = work, index, repeats
        self._reader = Reader(work.cancelling)
        self._stamps: set[str] = set()

    def read(self, roots: Iterable[str]) -> dict[str, tuple[Attachment, ...]]:
        with closing(self._reader):
            folders = {root: self._files_in(Path(root)) for root in dict.fromkeys(roots)}
        self._index.keep_files(self._stamps)
        if self._gives_remarks:
            self._work.findings += _remarks([file for files in folders.values() for file in files])
        return {root: tuple(file for file in files if file.text) for root, files in folders.items()}

    def _files_in(self, root: Path) -> list[Attachment]:
        try:
            paths = list_folder(root.resolve()).files
        except OSError as error:
            self._work.findings.append(replace(describe_os_error(error, root), severity="warning"))
            return []
        files, characters = [], 0
        for done, (name, path) in enumerate(paths.items()):
            self._stamps.add(stamp := _stamp(name, path))
            files.append(self._index.file(stamp, partial(self._read, name, path, done / len(paths))))
            if (characters := characters + len(files[-1].text)) > limits.MAX_FOLDER_CHARACTERS:
                raise limits.too_large(root.name, f"it has over {limits.MAX_FOLDER_CHARACTERS:,} characters")
        return files

    def _read(self, name: str, path: Path, fraction: float) -> Attachment:
        """A file that is refused has no text, and the reason as its note."""
        self._work.report("Reading the folder", fraction)
        self._gives_remarks = True
        try:
            return replace(self._reader.read(path).attachments[0], name=name)
        except RadeonChatError as error:
            return Attachment(
                name, "", notes=() if error.finding.cause == "attachment_empty" else (str(error),)
            )


def _stamp(name: str, path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return digest(name, path)
    return digest(name, path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _remarks(files: list[Attachment]) -> Iterable[Finding]:
    for cause, what, concerned in (
        ("files_skipped", "could not be read", [file for file in files if file.notes and not file.text]),
        ("attachment_incomplete", "were read in part", [file for file in files if file.notes and file.text]),
        ("encoding_guessed", "have a guessed encoding", [file for file in files if file.encoding]),
    ):
        if concerned:
            title = f"These files {what}: {some_of([file.name for file in concerned])}."
            lines = (
                f"{file.name}: {file.encoding} {' '.join(file.notes)}" for file in concerned[:_DETAILED_FILES]
            )
            yield Finding(cause, title, severity="warning", detail="\n".join(lines))
