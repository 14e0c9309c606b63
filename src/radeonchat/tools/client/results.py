"""A call's result, as text and pictures."""

import base64
import json

from mcp_types import (
    BlobResourceContents,
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from radeonchat.tools.values import ToolResult

MAX_PICTURES = 8


def as_result(result: CallToolResult) -> ToolResult:
    """What a model cannot take is named in the text. No link is followed."""
    texts: list[str] = []
    pictures: list[bytes] = []
    for block in result.content:
        part = block.resource if isinstance(block, EmbeddedResource) else block
        if isinstance(part, TextContent | TextResourceContents):
            texts.append(part.text)
        elif isinstance(part, ResourceLink):
            texts.append(f"{part.name}: {part.uri}")
        elif (part.mime_type or "").startswith("image/") or isinstance(part, ImageContent):
            encoded = part.blob if isinstance(part, BlobResourceContents) else part.data
            try:
                # Some servers send a whole data URL, or no padding.
                pictures.append(base64.b64decode(encoded.rpartition(",")[2] + "=="))
            except ValueError:
                texts.append("[Left out: a picture that is not valid base64.]")
        else:
            texts.append(f"[Left out: data of the type {part.mime_type}.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if len(pictures) > MAX_PICTURES:
        texts.append(f"[Left out: all but the first {MAX_PICTURES} of {len(pictures)} pictures.]")
    return ToolResult("\n".join(texts), result.is_error, tuple(pictures[:MAX_PICTURES]))
