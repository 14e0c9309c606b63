"""Getting one model from the hub onto the disk: every part, checked, and converted if need be."""

import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.download import Progress, in_the_way, put_in_place, require_space, sha256_of
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.settings import Settings
from radeonchat.base.text import MIB, format_bytes
from radeonchat.models.conversion.recipe import cannot_convert, read_config, read_recipe
from radeonchat.models.gguf.architectures import is_supported_architecture, unsupported_architecture
from radeonchat.models.gguf.names import repo_in_path
from radeonchat.models.hub.address import parse_address
from radeonchat.models.hub.client import Hub
from radeonchat.models.hub.receipts import (
    Receipt,
    abandon,
    all_receipts,
    neighbours,
    receipt_for,
    save_receipt,
)
from radeonchat.models.hub.repository import DESCRIPTION_FILES, RemoteFile, Repository, Variant
from radeonchat.models.library.reading import read_model

MAX_DESCRIPTION_BYTES = 64 * MIB

OnProgress = Callable[[Progress], None]
Choose = Callable[[Hub, Repository], Variant]


def download_folder(settings: Settings) -> Path:
    return (
        Path(settings.download_folder).expanduser().absolute()
        if settings.download_folder
        else folders.models_dir()
    )


def order_address(
    spec: str,
    settings: Settings,
    cancel: threading.Event | None = None,
    *,
    choose: Choose,
    any_architecture: bool = False,
) -> Receipt:
    """`choose` picks the quantisation when `spec` names none, and none has been begun."""
    address = parse_address(spec)
    with Hub(settings, cancel) as hub:
        repository = hub.repository(address)
        if address.wanted:
            variant = repository.variant(address.wanted)
        elif repository.variants[0].converted or len(repository.variants) == 1:
            variant = repository.variants[0]
        else:
            variant = _begun(repository, settings) or choose(hub, repository)
        if not variant.converted and not any_architecture:
            architecture = hub.remote_model(repository, variant).architecture
            if not is_supported_architecture(architecture):
                raise RadeonChatError(unsupported_architecture(architecture))
    return order(repository, variant, settings)


def _begun(repository: Repository, settings: Settings) -> Variant | None:
    """The unfinished one that has come furthest. A new choice would depend on the memory free now."""
    folder = download_folder(settings) / repository.name
    unfinished = (each for each in all_receipts() if each.folder == folder and not each.finished)
    arrived = {each.variant.label: each.bytes_on_disk() for each in unfinished}
    begun = (variant for variant in repository.variants if arrived.get(variant.label))
    return max(begun, key=lambda variant: arrived[variant.label], default=None)


def order(repository: Repository, variant: Variant, settings: Settings) -> Receipt:
    """Settles where the files go. Writes nothing."""
    variant.require_whole()
    root = download_folder(settings)
    chosen = "" if root == folders.models_dir() else str(root)
    receipt = Receipt(repository.name, repository.commit, variant, chosen, repository.licence)
    return _as_things_stand(replace(receipt, companions=repository.companions))


def _as_things_stand(receipt: Receipt) -> Receipt:
    """Works out from the disk what is ours, and what is there already."""
    earlier, present, variant = receipt_for(receipt.path), receipt.present, receipt.variant
    names = (*receipt.model_files, *(file.path for file in receipt.companions))
    awaited = tuple(name for name in names if not (receipt.folder / name).exists())
    # A projector that somebody else put there serves as well, and is neither replaced nor deleted.
    ours = set(awaited)
    for other in filter(None, (earlier, *neighbours(receipt))):
        ours |= {file.path for file in other.files} - set(other.awaited or ())
    companions = tuple(file for file in receipt.companions if file.path in ours and file not in variant.files)
    receipt = replace(receipt, companions=companions, awaited=awaited, finished=False, replaces=None)
    if earlier is None:
        return replace(receipt, found_there=present)
    receipt = replace(receipt, found_there=tuple(name for name in earlier.found_there if name in present))
    usable = (earlier if earlier.finished else earlier.replaces) if present == receipt.model_files else None
    if usable and usable.variant == variant:
        return replace(receipt, finished=True)
    return replace(receipt, replaces=usable)


def order_projector(model: Path, settings: Settings, cancel: threading.Event | None = None) -> Receipt:
    """For a model that came without one. Another app's folder is never written to."""
    ours = receipt_for(model)
    with Hub(settings, cancel) as hub:
        repository = hub.repository(parse_address(ours.repo if ours else repo_in_path(model)))
    if repository.projector is None:
        title = f"{repository.name} has no projector for this model."
        raise failure("not_found", title, "Get the model from a repository that has an mmproj file.")
    if ours and ours.variant in repository.variants:
        return order(repository, ours.variant, replace(settings, download_folder=ours.chosen_folder))
    alone = Variant("projector", (repository.projector,))
    return order(replace(repository, head=None), alone, replace(settings, download_folder=""))


def fetch(
    receipt: Receipt,
    settings: Settings,
    on_progress: OnProgress | None = None,
    cancel: threading.Event | None = None,
) -> Path:
    """Starts or resumes. After a cancel or a failure, the same receipt carries on where this stopped."""
    report = on_progress or (lambda progress: None)
    receipt = _as_things_stand(receipt)  # a pause may have lasted days
    # Other files are compared with their published sha256, so pulling again repairs a damaged copy.
    if receipt.finished and receipt.variant.converted and _is_readable(receipt.path):
        return receipt.path
    _refuse_to_overwrite(receipt, cancel)
    require_space(receipt.folder, receipt.bytes - receipt.bytes_on_disk())
    save_receipt(receipt)
    try:
        with Hub(settings, cancel) as hub, hub.explaining_refusals(receipt.repo):
            if receipt.variant.converted:
                _download_and_convert(hub, receipt, report, cancel)
            else:
                _download(hub, receipt, receipt.files, report)
                _swap_parts(receipt)
    except RadeonChatError as error:
        hopeless = error.finding.cause in ("unsupported_architecture", "corrupt_model")
        if error.finding.cause != "busy" and (hopeless or not receipt.bytes_on_disk()):
            abandon(receipt)
        raise
    save_receipt(replace(receipt, finished=True, replaces=None, awaited=()))
    return receipt.path


def _is_readable(path: Path) -> bool:
    try:
        read_model(path)
    except RadeonChatError:
        return False
    return True


def _refuse_to_overwrite(receipt: Receipt, cancel: threading.Event | None) -> None:
    published = {file.path: file.sha256 for file in receipt.variant.files}
    for name in receipt.found_there:
        path = receipt.folder / name
        if path.exists() and (not published.get(name) or sha256_of(path, cancel) != published[name]):
            raise in_the_way(path)


def _download(hub: Hub, receipt: Receipt, files: Iterable[RemoteFile], report: OnProgress) -> None:
    everything, total = receipt.files, receipt.bytes
    for file in files:
        before = sum(other.size for other in everything[: everything.index(file)])

        def report_whole(progress: Progress, before: int = before) -> None:
            done, speed = before + progress.done, progress.bytes_per_second
            report(Progress(done, total, speed, (total - done) / speed if speed else None, "Downloading"))

        target = receipt.target(file)
        hub.download(
            receipt.repo, receipt.commit, file, target, report_whole, may_replace=receipt.may_replace(target)
        )
        receipt = _arrived(receipt, file.path)


def _swap_parts(receipt: Receipt) -> None:
    for file in receipt.variant.files:
        place = receipt.folder / file.path
        if receipt.target(file) != place:
            try:
                receipt.target(file).replace(place)
            except OSError as error:
                raise RadeonChatError(describe_os_error(error, place)) from error


def _arrived(receipt: Receipt, name: str) -> Receipt:
    if receipt.awaited and name in receipt.awaited:
        receipt = replace(receipt, awaited=tuple(other for other in receipt.awaited if other != name))
        save_receipt(receipt)
    return receipt


def _download_and_convert(
    hub: Hub, receipt: Receipt, report: OnProgress, cancel: threading.Event | None
) -> None:
    """The small files come first, so that a refusal costs no large download."""
    from radeonchat.models.conversion.convert import convert

    files, folder, total = receipt.variant.files, receipt.arrivals, receipt.variant.bytes
    description = [file for file in files if file.path in DESCRIPTION_FILES]
    weights = [file for file in files if file not in description]
    if any(file.size > MAX_DESCRIPTION_BYTES for file in description):
        reason = f"its config or tokenizer is larger than {format_bytes(MAX_DESCRIPTION_BYTES)}"
        raise cannot_convert(receipt.name, reason)
    _download(hub, receipt, [file for file in description if file.path == "config.json"], report)
    read_config(folder, receipt.name)
    _download(hub, receipt, [file for file in description if file.path != "config.json"], report)
    recipe = read_recipe(folder, receipt.name)
    _download(hub, receipt, weights, report)
    convert(
        recipe,
        [folder / file.path for file in weights],
        converted := folder / "converted",
        receipt.name,
        receipt.variant.label,
        lambda fraction: report(Progress(int(fraction * total), total, label="Converting")),
        cancel,
    )
    put_in_place(converted, receipt.path, may_replace=receipt.may_replace(receipt.path))
    _arrived(receipt, receipt.model_files[0])
    shutil.rmtree(folder)
