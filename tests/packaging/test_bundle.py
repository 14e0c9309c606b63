import configparser
import json
import os
import shutil
import subprocess
import sys

import build_engine
import build_windows
import notices
import pytest
import toolbox
from frozen import launcher
from frozen.contents import destination
from frozen.user_path import edited
from hypothesis import given
from hypothesis import strategies as st

from radeonchat import engines
from tests.support import downloads
from tests.support.fake_engines import write_files

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about the Linux bundle")
FOLDER = r"C:\Users\Zoë\AppData\Local\Programs\RadeonChat"


@pytest.mark.parametrize(
    "library",
    ["libstdc++.so.6", "libgcc_s.so.1", "libvulkan.so.1", "libdrm.so.2", "libz.so.1", "libQt6Core.so.6"],
)
def test_nothing_that_a_driver_could_pick_up_lies_on_the_search_path(library):
    assert destination(library, "linux") is None


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("libpython3.11.so.1.0", "linux"),
        ("PySide6/Qt/lib/libQt6Core.so.6", "linux"),
        ("PySide6/Qt/plugins/platforms/libqwayland.so", "linux"),
        ("PySide6/plugins/platforms/qwindows.dll", "windows"),
        ("PySide6/plugins/imageformats/qsvg.dll", "windows"),
        ("libssl-3-x64.dll", "windows"),
        ("numpy.libs/libgfortran-040039e1.so.5.0.0", "linux"),
    ],
)
def test_what_the_app_needs_stays_where_it_is(name, system):
    assert destination(name, system) == name


def test_the_cursor_library_that_desktops_lack_goes_beside_qt():
    assert destination("libxcb-cursor.so.0", "linux") == "PySide6/Qt/lib/libxcb-cursor.so.0"


@linux_only
@pytest.mark.parametrize(
    ("inherited", "expected"),
    [
        ({"LD_LIBRARY_PATH": "/app/_internal"}, None),
        ({"LD_LIBRARY_PATH": "/app/_internal:/mine", "LD_LIBRARY_PATH_ORIG": "/mine"}, "/mine"),
        ({"LD_LIBRARY_PATH": "/engine:/opt/rocm/lib"}, "/engine:/opt/rocm/lib"),
    ],
)
def test_children_inherit_the_users_search_path_and_not_the_bundles(monkeypatch, inherited, expected):
    monkeypatch.setattr(sys, "_MEIPASS", "/app/_internal", raising=False)
    monkeypatch.setattr(os, "environ", dict(inherited))
    launcher.restore_library_search()
    assert os.environ.get("LD_LIBRARY_PATH") == expected


@given(st.lists(st.sampled_from(["", r"%USERPROFILE%\bin", r"C:\Program Files\Git", FOLDER + "2"])))
def test_installing_twice_then_uninstalling_gives_back_the_same_path(entries):
    before = ";".join(entries)
    installed = edited(edited(before, FOLDER, wanted=True), FOLDER, wanted=True)
    assert installed.split(";").count(FOLDER) == 1
    assert edited(installed, FOLDER, wanted=False) == before


def test_the_path_entry_is_known_in_any_spelling():
    assert edited(f"C:\\a;{FOLDER.upper()}\\;C:\\b", FOLDER, wanted=False) == "C:\\a;C:\\b"


def test_the_uninstaller_names_each_file_before_its_folder(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "a" / "b" / "$c.dll").touch()
    assert build_windows.removals(tmp_path).splitlines() == [
        r'Delete "$INSTDIR\a\b\$$c.dll"',
        r'RMDir "$INSTDIR\a\b"',
        r'RMDir "$INSTDIR\a"',
    ]


def lay_package(folder, files):
    files = files | {"fast-1.0.dist-info/METADATA": b"Name: fast\nVersion: 1.0\n"}
    write_files(
        folder, files | {"fast-1.0.dist-info/RECORD": "".join(f"{name},,\n" for name in files).encode()}
    )


def test_notices_hold_licences_from_anywhere_in_a_wheel_and_the_crates_compiled_into_it(tmp_path):
    crate = {"name": "memchr", "version": "2.7", "author": "Its author", "purl": "pkg:cargo/memchr@2.7"}
    parts = [crate | {"licenses": [{"expression": "MIT"}]}, {"name": "a build tool"}]
    bill = json.dumps({"components": parts}).encode()
    lay_package(tmp_path, {"fast/license.txt": b"The terms.", "fast-1.0.dist-info/sboms/fast.json": bill})
    assert [text for _title, text in notices.python_packages(tmp_path)] == [
        "The terms.",
        "memchr 2.7: MIT. Its author",
    ]


def test_a_package_with_no_licence_stops_the_build(tmp_path):
    lay_package(tmp_path, {})
    with pytest.raises(SystemExit, match="fast states no licence"):
        list(notices.python_packages(tmp_path))


def test_the_scripts_and_the_tests_share_one_cache():
    assert toolbox.CACHE == downloads.CACHE


def test_a_cached_folder_is_made_again_only_for_a_new_recipe(tmp_path):
    made = []
    for recipe in ("one", "one", "two"):
        toolbox.cached(tmp_path / "thing", recipe, lambda _, recipe=recipe: made.append(recipe))
    assert made == ["one", "two"]


def test_a_failed_build_leaves_no_folder(tmp_path):
    with pytest.raises(SystemExit):
        toolbox.cached(tmp_path / "thing", "recipe", lambda _: sys.exit("failed"))
    assert not list(tmp_path.iterdir())


@linux_only
def test_the_shipped_engine_runs_on_any_cpu_and_finds_the_users_vulkan(vulkan_engine):
    assert "-DGGML_NATIVE=OFF" in build_engine.cmake_flags(*build_engine.SHIPPED)
    contents = engines.inspect_path(vulkan_engine)
    assert contents.backends == ("cpu", "vulkan") and contents.has_mtmd
    assert set(contents.needs["vulkan"]) - set(contents.needs["cpu"]) == {"libvulkan.so.1"}
    for variant in ("x64", "sse42", "haswell", "zen4"):
        assert (vulkan_engine / f"libggml-cpu-{variant}.so").is_file()
    assert not list(vulkan_engine.glob("*sapphirerapids*"))
    assert "Library runpath: [$ORIGIN]" in toolbox.output(
        "readelf", "-d", vulkan_engine / "libggml-vulkan.so"
    )


@linux_only
def test_the_portable_folder_adds_itself_to_the_menu_and_takes_itself_out(tmp_path, monkeypatch):
    app, data = tmp_path / "My $apps", tmp_path / "data"
    for name, origin in {
        "add-to-menu.sh": toolbox.RESOURCES / "linux/add-to-menu.sh",
        "share/applications/radeonchat.desktop": toolbox.RESOURCES / "linux/radeonchat.desktop",
        "share/mime/packages/radeonchat.xml": toolbox.RESOURCES / "linux/gguf.xml",
        "share/icons/hicolor/scalable/apps/radeonchat.svg": toolbox.ICON,
    }.items():
        (app / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(origin, app / name)
    monkeypatch.setenv("XDG_DATA_HOME", str(data))

    subprocess.run([app / "add-to-menu.sh"], check=True)
    entry = configparser.RawConfigParser()
    entry.read(data / "applications" / "radeonchat.desktop")
    assert entry["Desktop Entry"]["Exec"] == f'env "{tmp_path}/My \\\\$apps/radeonchat" %f'

    subprocess.run([app / "add-to-menu.sh", "--remove"], check=True)
    assert not list(data.rglob("radeonchat*"))
