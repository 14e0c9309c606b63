"""Loads MODEL with the OPTIONS (JSON) as the window would, on a GPU that is taken to have passed its test."""

import json
import sys
import threading
from contextlib import closing
from pathlib import Path

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import detect
from radeonchat.runtime import Runtime
from radeonchat.runtime.loading.setups import find_setups
from radeonchat.runtime.machine_cache import MachineCache


def main(model: str, options: str) -> None:
    records = MachineCache()
    setup = next(find_setups("vulkan", detect(), None, False, records, threading.Event()))
    with records.editing() as learned:
        learned.passed[setup.key(setup.targets[0])] = {}
    with closing(Runtime(SettingsStore())) as runtime:
        loaded = runtime.load(Path(model), LoadOptions(threads=1, **json.loads(options))).result()
        facts = {
            "backend": loaded.backend,
            "layers": loaded.placement.layers,
            "context": loaded.placement.context,
            "cache": loaded.plan.kv_type,
            "planned": sum(gpu.buffers for gpu in loaded.plan.gpus),
            "placed": sum(buffers.total for buffers in loaded.placement.gpus.values()),
            "problems": [one.title for one in runtime.state.findings if one.severity != "info"],
        }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
