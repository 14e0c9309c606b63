"""Files for the model: documents as text, pictures, and the search of what is too long to send whole."""

from radeonchat.documents.attachment import Attachment, Reading, Source, as_imported
from radeonchat.documents.decoding import decode, encoding_guessed
from radeonchat.documents.pictures import no_vision, read_picture
from radeonchat.documents.prompt import Retrieval, with_attachments
from radeonchat.documents.reading import (
    Reader,
    picture_reading,
    read_attachment,
    read_attachments,
)
from radeonchat.documents.search.places import delete_index
from radeonchat.documents.search.retrieval import retrieve
from radeonchat.documents.search.room import room_for_files, tokens_of_excerpts
from radeonchat.documents.search.work import Indexing

__all__ = [
    "Attachment",
    "Indexing",
    "Reader",
    "Reading",
    "Retrieval",
    "Source",
    "as_imported",
    "decode",
    "delete_index",
    "encoding_guessed",
    "no_vision",
    "picture_reading",
    "read_attachment",
    "read_attachments",
    "read_picture",
    "retrieve",
    "room_for_files",
    "tokens_of_excerpts",
    "with_attachments",
]
