"""The .deb and the archive, in a new Debian 12 with no Python. Needs root, to make that system."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from build_engine import source
from build_linux import ARCHIVE, DEB
from toolbox import CACHE, cached, emptied, require_debian_packages, run

from checks import using
from checks.features import use_every_feature
from checks.upgrades import files_in, previous_release, upgrade_keeps_chats
from radeonchat.hardware import detect
from tests.support import downloads, fake_engines, machines

SYSTEM = CACHE / "check-linux"
USER = 1000
USER_HOME = "/home/zoë"
MODEL = f"{USER_HOME}/{using.MODEL_NAME}"
BUNDLE = "/usr/lib/radeonchat"
UNPACKED = f"{USER_HOME}/Мои $программы, 100%"
MENU_ENTRY = "/usr/share/applications/radeonchat.desktop"
OWN_MENU_ENTRY = f"{USER_HOME}/.local/share/applications/radeonchat.desktop"


def outside(path: str) -> Path:
    return SYSTEM / path.lstrip("/")


def inside(*command: object, user: int = USER, **variables: str) -> list[str]:
    """The mount of /proc ends with the command, so the folder is always safe to delete."""
    basics = {"PATH": "/usr/sbin:/usr/bin", "HOME": USER_HOME if user else "/root", "LANG": "C.UTF-8"}
    settings = [f"{name}={value}" for name, value in (basics | variables).items()]
    switch = ["unshare", "--mount-proc", f"--root={SYSTEM}", f"--setuid={user}", f"--setgid={user}"]
    return [*switch, "env", "--ignore-environment", *settings, *map(str, command)]


def app(program: str = "radeonchat", **variables: str) -> using.App:
    home = outside(USER_HOME)
    folders = home, home / ".local/share/radeonchat", home / ".config/radeonchat"
    return using.App(inside(program, **variables), *folders, lambda path: f"/{path.relative_to(SYSTEM)}")


def apt(*arguments: str) -> None:
    command = ["apt-get", "-qq", "--yes", "--no-install-recommends", *arguments]
    using.result_of(inside(*command, user=0, DEBIAN_FRONTEND="noninteractive"))


def install(deb: Path) -> None:
    apt("install", f"/tmp/{Path(shutil.copy(deb, outside('/tmp'))).name}")


def unpack(archive: Path) -> None:
    """Over whatever is there."""
    outside(UNPACKED).mkdir(exist_ok=True)
    run("tar", "--extract", "--strip-components=1", "--file", archive, "-C", outside(UNPACKED))


def as_new_user() -> None:
    for folder in (".cache/radeonchat", ".config", ".local"):
        shutil.rmtree(outside(f"{USER_HOME}/{folder}"), ignore_errors=True)
    using.result_of(inside("mkdir", "--parents", f"{USER_HOME}/.config/radeonchat"))


@contextmanager
def answering_window(name: str, entry: str = MENU_ENTRY, **variables: str) -> Iterator[set[str]]:
    """Opens the model with a desktop entry and chats. Gives the files that the worker has loaded."""
    with using.desktop(), using.leaving_nothing_running():
        subprocess.run(inside("gio", "launch", entry, MODEL, DISPLAY=os.environ["DISPLAY"], **variables))
        using.chat_in_window(app().data, f"linux-{name}")
        (worker,) = using.workers()
        yield {path.removeprefix(str(SYSTEM)) for path in using.mapped_files(worker)}
        using.kill_app()


def chat(name: str, entry: str = MENU_ENTRY) -> None:
    with answering_window(name, entry):
        pass


def installs() -> None:
    require_debian_packages("debootstrap")
    # debootstrap can leave /proc mounted in its target, so its mounts get a namespace of their own.
    bootstrap = partial(run, "unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm")
    base = cached(CACHE / "debian-12", "minbase", bootstrap)
    run("cp", "--archive", "--one-file-system", f"{base}/.", emptied(SYSTEM))
    shutil.copy("/etc/hosts", outside("/etc"))
    apt("update")
    install(DEB)
    assert not list(outside("/usr/bin").glob("python*"))
    libraries = [file for file in outside(BUNDLE).rglob("*.so*") if file.name != "libggml-vulkan.so"]
    links = using.result_of(inside("ldd", *(f"/{file.relative_to(SYSTEM)}" for file in libraries)))
    assert "not found" not in links, links
    # What a desktop opens files with.
    apt("install", "libglib2.0-bin", "shared-mime-info", "desktop-file-utils")
    using.result_of(inside("useradd", "--badname", f"--uid={USER}", "-md", USER_HOME, "zoe", user=0))
    outside(MODEL).parent.mkdir()
    shutil.copy(downloads.smol_model(), outside(MODEL))
    outside(MODEL).chmod(0o644)
    assert "application/x-gguf" in using.result_of(inside("gio", "info", MODEL))
    assert "radeonchat.desktop" in using.result_of(inside("gio", "mime", "application/x-gguf"))


def answers_without_vulkan() -> None:
    assert not list(outside("/usr/lib").glob("*/libvulkan*"))
    as_new_user()
    with answering_window("no-vulkan") as loaded:
        assert any(path.startswith(f"{BUNDLE}/_internal/engine/libggml-cpu-") for path in loaded), loaded
        assert not any("Qt6" in path for path in loaded)
    logs = "".join(log.read_text() for log in outside(f"{USER_HOME}/.local/state").rglob("*.log"))
    assert logs and "France" not in logs and "Paris" not in logs


def has_every_feature() -> None:
    as_new_user()
    use_every_feature(app())


def downloads_a_model() -> None:
    """On this machine, not the new one, since it may need this network's proxy and certificates."""
    variables = os.environ | {"RADEONCHAT_HOME": str(emptied(outside("/tmp/pull")))}
    here = replace(app(), program=[outside(f"{BUNDLE}/radeonchat")], env=variables)
    using.ask(here, model=json.loads(here("pull", downloads.SMOL_REPO, "--json"))["path"])


def installs_a_rocm_engine() -> None:
    """From a wheel whose HIP library plays an RX 7900 XTX, on a system made to show that card and ROCm."""
    as_new_user()
    rocm = fake_engines.lay_rocm(SYSTEM, loadable=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        described = machines.lay_out(Path(scratch, "machine"), machines.RX_7900_XTX)
        engine = fake_engines.link_engine(Path(scratch, "engine"), outside(f"{BUNDLE}/_internal/engine"))
        gpu = detect(described).gpus[0]
        fake_engines.compile_stand_in(engine, source() / "vendor" / "llama.cpp", "rocm", gpu, rocm=rocm)
        libraries = {file.name: file.read_bytes() for file in engine.iterdir()}
        wheel = fake_engines.make_wheel(outside("/tmp"), libraries)
        run("cp", "--archive", described / "sys", described / "dev", SYSTEM)
    journal = emptied(outside(str(engine)))  # the stand-in writes where it was compiled
    run("chmod", "-R", "a+rwX", outside("/dev/kfd"), outside("/dev/dri"), journal)
    try:
        print(app()("engines", "install", "rocm", "--from", f"/tmp/{wheel.name}"))
        assert using.ask(app(), "--backend=rocm", "--strict")["backend"] == "rocm"
    finally:
        for folder in (outside("/sys"), outside("/opt"), outside("/dev/dri")):
            emptied(folder)
        outside("/dev/kfd").unlink()


def answers_without_avx2() -> None:
    """On a CPU of 2008. A child would escape QEMU, so a script that enters it stands in for the program."""
    apt("install", "qemu-user")
    as_new_user()
    program = outside(f"{BUNDLE}/radeonchat")
    real = program.rename(program.with_name("real"))
    # These two tell PyInstaller's loader that it need not start itself again.
    settled = f"_PYI_ARCHIVE_FILE={BUNDLE}/real _PYI_PARENT_PROCESS_LEVEL=0"
    program.write_text(f'#!/bin/sh\n{settled} exec qemu-x86_64 -cpu Nehalem {BUNDLE}/real "$@"\n')
    program.chmod(0o755)
    try:
        with answering_window("no-avx2") as loaded:
            assert all("qemu" in process.name() for process in using.processes())
            assert f"{BUNDLE}/_internal/engine/libggml-cpu-sse42.so" in loaded, loaded
    finally:
        real.replace(program)


def answers_on_lavapipe() -> None:
    apt("install", "mesa-vulkan-drivers")
    as_new_user()
    reply = using.ask(app(**using.LAVAPIPE), "--backend=vulkan", "--strict")
    assert (reply["backend"], reply["layers"]) == ("vulkan", 31), reply
    with answering_window("lavapipe", **using.LAVAPIPE) as loaded:
        for library in ("libvulkan_lvp.so", "libvulkan.so", "libstdc++.so", "libgcc_s.so", "libdrm.so"):
            folders = {str(Path(path).parent) for path in loaded if Path(path).name.startswith(library)}
            assert folders == {"/usr/lib/x86_64-linux-gnu"}, (library, folders)


def uninstalls() -> None:
    apt("remove", "radeonchat")
    assert not list(outside("/usr").rglob("*radeonchat*"))
    assert using.answers(app().data)


def archive_answers_from_the_menu() -> None:
    as_new_user()
    emptied(outside(UNPACKED))
    unpack(ARCHIVE)
    using.result_of(inside(f"{UNPACKED}/add-to-menu.sh"))
    with answering_window("archive", OWN_MENU_ENTRY) as loaded:
        assert f"{UNPACKED}/radeonchat" in loaded, loaded
    using.result_of(inside(f"{UNPACKED}/add-to-menu.sh", "--remove"))
    assert not outside(OWN_MENU_ENTRY).exists()


def archive_has_every_feature() -> None:
    as_new_user()
    use_every_feature(app(f"{UNPACKED}/radeonchat"))


def deb_upgrades_the_previous_release() -> None:
    """And leaves none of its files."""
    as_new_user()
    install(previous_release("linux", "*.deb"))
    upgrade_keeps_chats(app(), lambda name: chat(f"deb-{name}"), partial(install, DEB))
    assert files_in(outside(BUNDLE) / "_internal") == files_in(outside(UNPACKED) / "_internal")
    apt("remove", "radeonchat")


def archive_upgrades_the_previous_release() -> None:
    """Unpacked over it, so the files that only the previous release had are still there."""
    as_new_user()
    emptied(outside(UNPACKED))
    unpack(previous_release("linux", "*.tar.xz"))
    using.result_of(inside(f"{UNPACKED}/add-to-menu.sh"))
    portable = app(f"{UNPACKED}/radeonchat")
    upgrade_keeps_chats(
        portable, lambda name: chat(f"archive-{name}", OWN_MENU_ENTRY), partial(unpack, ARCHIVE)
    )
    use_every_feature(portable)


STEPS = (
    installs,
    answers_without_vulkan,
    has_every_feature,
    downloads_a_model,
    installs_a_rocm_engine,
    answers_without_avx2,
    answers_on_lavapipe,
    uninstalls,
    archive_answers_from_the_menu,
    archive_has_every_feature,
    deb_upgrades_the_previous_release,
    archive_upgrades_the_previous_release,
)
