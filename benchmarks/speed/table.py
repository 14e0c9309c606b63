"""Prints a comparison as a row of Markdown."""

import statistics

HEADING = "| Case | RadeonChat | Peer | Its figure | Times as fast |\n| --- | --- | --- | --- | --- |"


def row(case, ours, peer, theirs, unit="tok/s"):
    def spread(values):
        middle = statistics.median(values)
        digits = 0 if middle >= 100 else 1 if unit == "tok/s" else 2 if middle >= 1 else 3
        return f"{middle:,.{digits}f} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"

    ratio = statistics.median(ours) / statistics.median(theirs)
    ratio = ratio if unit == "tok/s" else 1 / ratio
    print(f"| {case} | {spread(ours)} {unit} | {peer} | {spread(theirs)} | {ratio:.2f} |", flush=True)


def kept(replies):
    drafted, accepted = sum(r.drafted for r in replies), sum(r.accepted for r in replies)
    return f"{accepted} of {drafted} drafts kept"
