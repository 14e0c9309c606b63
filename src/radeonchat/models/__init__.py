"""Model files: their headers, the library on disk, and getting more from the hub."""

from radeonchat.models.architectures import is_supported_architecture, unsupported_architecture
from radeonchat.models.header import Tensor
from radeonchat.models.info import ModelInfo, read_model

__all__ = ["ModelInfo", "Tensor", "is_supported_architecture", "read_model", "unsupported_architecture"]
