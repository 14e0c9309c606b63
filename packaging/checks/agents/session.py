"""One agent on one model, inside the namespaces: `python -m checks.agents.session PROGRAM MODEL`."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace
from toolbox import ROOT

from checks.agents.models import CONTEXT
from checks.agents.scripts import CONTENT, DONE, FILE, NOTES, SCRIPTS, Script
from radeonchat.base.jobs import start_job
from radeonchat.base.load_options import LoadOptions
from radeonchat.inference import Delta, Reply
from radeonchat.runtime import Runtime
from radeonchat.server.clients import CLIENTS, Connection
from tests.support.api import Api, play

KEY = "made-up-key"
LEAST_REUSE = 0.9
PATIENCE = 900


class Prompted(Runtime):
    """The engine renders, constrains, reads and caches every request. Only what it writes is replaced."""

    script: Script
    project: Path
    turns: tuple[Reply, ...] = ()

    def complete(self, request, on_event=None, *, client="chat"):
        real = super().complete(
            replace(request, max_tokens=8),
            lambda event: isinstance(event, Delta) or on_event(event),
            client=client,
        )

        def work(_cancel):
            written, answer = real.result(), self.script.answer(request, self.project)
            if written.finish_reason in ("error", "cancelled"):
                return written
            self.turns += (written,) if answer else ()
            figures = {name: getattr(written, name) for name in ("prompt_tokens", "cached_tokens", "tokens")}
            return play(replace(answer or Reply("Greeting", "stop"), **figures), on_event)

        job = start_job(work)
        job.on_cancel(real.cancel)
        return job


def run_agent(program: Path, script: Script, url: str, folder: Path) -> str:
    """With what the API page says to save and to type."""
    home, project, command = folder / "home", folder / "project", program.name
    home.mkdir()
    project.mkdir()
    notes = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    (project / NOTES).write_text(notes.replace("`", ""), encoding="utf-8")  # or aider changes its fences
    client = next(client for client in CLIENTS if client.name == script.client)
    for step in client.steps(Connection(url, KEY, CONTEXT)):
        if step.file:
            (project / step.file).write_text(step.text, encoding="utf-8")
        else:
            command = step.text
    path = os.pathsep.join((str(program.parent), str(Path(shutil.which("node")).parent), os.defpath))
    done = subprocess.run(
        ["sh", "-c", f"{command} {shlex.join(script.arguments)}"],
        env={"HOME": str(home), "PATH": path, "LANG": "C.UTF-8"},
        cwd=project,
        input=script.typed,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (project / FILE).is_file(), done.stdout + done.stderr
    assert (project / FILE).read_text(encoding="utf-8").strip() == CONTENT
    return done.stdout


def main(program: Path, model: Path) -> None:
    assert [name for _index, name in socket.if_nameindex()] == ["lo"], "there is a network besides loopback"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["RADEONCHAT_HOME"] = str(folder / "radeonchat")
        with closing(Api(KEY, Prompted)) as api:
            api.runtime.script, api.runtime.project = SCRIPTS[program.name], folder / "project"
            api.runtime.load(model, LoadOptions(backend="cpu", context=CONTEXT, threads=1)).result(PATIENCE)
            try:
                assert DONE in run_agent(program, api.runtime.script, api.url, folder)
            finally:
                for seen in reversed(api.service.recent):
                    print(
                        f"  {seen.route}: {seen.outcome}, {seen.cached_tokens} of {seen.prompt_tokens}",
                        *seen.notes,
                    )
    assert all(seen.status == 200 for seen in api.service.recent if seen.route.startswith("/v1/"))
    second = api.runtime.turns[1]
    reuse = second.cached_tokens / second.prompt_tokens
    print(f"{program.name}, {model.stem}: turn two reused {reuse:.1%} of {second.prompt_tokens:,} tokens")
    assert reuse >= LEAST_REUSE


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
