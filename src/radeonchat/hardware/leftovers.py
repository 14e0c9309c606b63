"""Environment variables, left by old advice or other programs, that hide or upset a Radeon."""

import os
import re
from collections.abc import Iterator, Mapping

from radeonchat.base.findings import Finding
from radeonchat.diagnosis import finding_for
from radeonchat.hardware.machine import Os

_IGNORED = "RadeonChat's engines ignore it, but other programs do not."
# A name's pattern, what the variable does, and whether it reaches RadeonChat's engines.
_HARMFUL = (
    (r"HSA_OVERRIDE_GFX_VERSION(_\d+)?", "makes ROCm take a GPU for another chip, which can crash it", False),
    (r"CUDA_VISIBLE_DEVICES", "hides Radeons from ROCm too", False),
    (r"(HIP|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL", "can hide GPUs from ROCm", False),
    (r"GGML_VK_VISIBLE_DEVICES|GGML_DISABLE_VULKAN", "can hide GPUs from the Vulkan engine", False),
    (r"GGML_CUDA_ENABLE_UNIFIED_MEMORY", "lets ROCm keep the model in RAM, which slows a card down", False),
    (r"VK_DRIVER_FILES|VK_ICD_FILENAMES", "hides every other Vulkan driver", True),
    (r"GGML_VK_(PREFER_HOST_MEMORY|ALLOW_SYSMEM_FALLBACK)", "lets Vulkan keep the model in RAM", True),
    (r"GGML_VK_FORCE_MAX_(ALLOCATION|BUFFER)_SIZE", "overrides the driver's limit, which can crash it", True),
)
_FOLDERS = ("HIP_PATH", "ROCM_PATH", "CUDA_PATH", "ROCBLAS_TENSILE_LIBPATH")
_MAX_SHOWN = 200


def harmful_variables(environment: Mapping[str, str], system: Os) -> Iterator[Finding]:
    for name, value in sorted(environment.items()):
        harms = [(harm, reaches_us) for pattern, harm, reaches_us in _HARMFUL if re.fullmatch(pattern, name)]
        if name in _FOLDERS and value and not os.access(value, os.F_OK):
            harms.append(("names a folder that does not exist, which can stop engines from starting", False))
        for harm, reaches_us in harms:
            fix = finding_for("harmful_variable", os=system).fix
            yield finding_for(
                "harmful_variable",
                title=f'{name} is set to "{value[:_MAX_SHOWN]}". It {harm}.',
                fix=fix if reaches_us else f"{_IGNORED} {fix}",
            )
