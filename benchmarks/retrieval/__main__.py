"""Searching documents: how often the right passage is found, and what it costs.

Run: python benchmarks/retrieval quality MANUALS EMBEDDER.gguf [--set tuning]
     python benchmarks/retrieval speed MANUALS

MANUALS holds Debian 12's r-doc-pdf, debian-faq and bzip2-doc, unpacked with `dpkg-deb -x`.
"""

import argparse
import gzip
import os
import tempfile
from pathlib import Path

import quality
import speed

QUESTIONED = ("R-FAQ.pdf", "R-data.pdf", "debian-faq.en.pdf", "manual.pdf")


def unpacked(manuals: Path, name: str, scratch: Path) -> Path:
    found = min(path for path in manuals.rglob(f"{name}*") if not path.is_symlink())
    (scratch / name).write_bytes(
        gzip.decompress(found.read_bytes()) if found.suffix == ".gz" else found.read_bytes()
    )
    return scratch / name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("quality", "speed"))
    parser.add_argument("manuals", type=Path)
    parser.add_argument("embedder", type=Path, nargs="?")
    parser.add_argument("--set", choices=("test", "tuning"), default="test")
    parser.add_argument("--index", type=Path, help="keeps the vectors in this file, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["RADEONCHAT_HOME"] = str(scratch / "home")
        if options.what == "speed":
            speed.measure(unpacked(options.manuals, "fullrefman.pdf", scratch), scratch)
        elif options.embedder:
            paths = [unpacked(options.manuals, name, scratch) for name in QUESTIONED]
            quality.measure(paths, options.embedder.resolve(), options.set, options.index)
        else:
            parser.error("quality needs an embedder")


if __name__ == "__main__":
    main()
