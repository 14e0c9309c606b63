"""The numbers of a list's items, in letters or Roman numerals."""

_ROMAN = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"),
    (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip


def numeral(count: int, form: str) -> str:
    """`form` is one of Word's names, such as "upperRoman" or "lowerLetter"."""
    text = "" if form == "none" else f"{count:02}" if form == "decimalZero" else str(count)
    if form.endswith("Letter") and 0 < count < 780:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif form.endswith("Roman") and 0 < count < 4000:
        text = ""
        for worth, letters in _ROMAN:
            times, count = divmod(count, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
