"""How attachments stand in a prompt."""

import re
from collections.abc import Iterable

from radeonchat.documents.attachment import Attachment


def with_attachments(text: str, attachments: Iterable[Attachment]) -> str:
    """The files come first, so that editing the question leaves them in the prompt cache."""
    return "\n\n".join(filter(None, [*map(_quoted, attachments), text]))


def _quoted(attachment: Attachment) -> str:
    # A fence longer than any inside, so that no file can seem to end early.
    fence = "`" * (1 + max(map(len, re.findall("``+", attachment.text)), default=2))
    return f"Attached file: {' '.join(attachment.name.split())}\n{fence}\n{attachment.text}\n{fence}"
