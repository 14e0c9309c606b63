"""What a chat template tells of its model."""

import re

from radeonchat.inference import Capability, reasoning_controls


def mentions_pictures(template: str | None) -> bool:
    return bool(re.search(r"image|\[IMG\]", template or ""))


def capabilities_of(template: str | None, *, vision: bool, mtp: bool) -> tuple[Capability, ...]:
    source = template or ""
    has: dict[Capability, bool] = {
        "vision": vision,
        "tools": bool(re.search(r"\btools\b", source)) and "tool_call" in source.lower(),
        "reasoning": reasoning_controls(source).reasons,
        "mtp": mtp,
    }
    return tuple(capability for capability, present in has.items() if present)
