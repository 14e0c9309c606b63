"""Models that read an agent's prompt in seconds: tiny, with Qwen 3.5's vocabulary and template."""

from pathlib import Path

import gguf
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata
from toolbox import cached

from checks.agents.installing import FOLDER
from tests.support import downloads
from tests.support.shapes import write_shape

CONTEXT = 65536
SHAPES = {"dense": "tiny-llama", "hybrid": "tiny-nextn"}


def model(kind: str) -> Path:
    def write(folder: Path) -> None:
        examples = downloads.engine_source() / "models"
        header = {
            name: MetadataDetails(field.types[0], field.contents())
            for name, field in gguf.GGUFReader(examples / "ggml-vocab-qwen35.gguf").fields.items()
            if name.startswith("tokenizer.ggml.")
        }
        template = (examples / "templates/Qwen3.5-4B.jinja").read_text(encoding="utf-8")
        header["tokenizer.chat_template"] = MetadataDetails(gguf.GGUFValueType.STRING, template)
        vocabulary = len(header["tokenizer.ggml.tokens"].value)
        bare = write_shape(
            SHAPES[kind], folder / "bare.gguf", vocabulary=vocabulary, context=CONTEXT, tied=True
        )
        reader = gguf.GGUFReader(bare)
        writer = gguf.GGUFWriter(folder / f"{kind}.gguf", reader.get_field("general.architecture").contents())
        copy_with_new_metadata(reader, writer, header, [])
        bare.unlink()

    return cached(FOLDER / kind, (SHAPES[kind], CONTEXT), write) / f"{kind}.gguf"
