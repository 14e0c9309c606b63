"""Sorts the chats into the sidebar's rows: pinned ones, folders, and the rest by age."""

import time
from collections.abc import Collection
from datetime import date, datetime, timedelta
from itertools import groupby

from radeonchat.chat import Chat
from radeonchat.ui.sidebar.rows import Row

FOLDER = "folder/"  # begins the key of a folder's row

_AGES = {"Today": 0, "Yesterday": 1, "Last 7 days": 7, "Last 30 days": 30}
_WRITING_ICON, _WRITING = "chat-circle-dots", "A reply is being written."


def chat_row(chat: Chat, writing: Collection[str], note: str = "", *, indented: bool = False) -> Row:
    icon, hint = (_WRITING_ICON, _WRITING) if chat.id in writing else ("", "")
    return Row(chat.name, chat.id, note, icon, hint=hint, indented=indented)


def rows_of(chats: list[Chat], folded: Collection[str], writing: Collection[str]) -> list[Row]:
    """`chats` come latest first."""
    midnight = datetime.combine(date.today(), datetime.min.time())
    starts = {name: time.mktime((midnight - timedelta(days)).timetuple()) for name, days in _AGES.items()}

    def age(chat: Chat) -> str:
        return next((name for name, start in starts.items() if chat.updated >= start), "Earlier")

    pinned = [chat_row(chat, writing) for chat in chats if chat.pinned]
    rows = [Row("Pinned"), *pinned] if pinned else []
    filed = [chat for chat in chats if chat.folder and not chat.pinned]
    filed.sort(key=lambda chat: (chat.folder.casefold(), chat.folder))
    rows += [Row("Folders")] if filed else []
    for folder, group in groupby(filed, lambda chat: chat.folder):
        inside = [chat_row(chat, writing, indented=True) for chat in group]
        if folder in folded:
            icon = _WRITING_ICON if any(row.icon for row in inside) else ""
            rows.append(
                Row(folder, FOLDER + folder, icon=icon, hint="A closed folder.", lead="folder-simple")
            )
        else:
            rows += [Row(folder, FOLDER + folder, hint="An open folder.", lead="folder-open"), *inside]
    for heading, group in groupby((chat for chat in chats if not chat.pinned and not chat.folder), age):
        rows += [Row(heading), *(chat_row(chat, writing) for chat in group)]
    return rows
