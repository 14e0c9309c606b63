"""How often the right passage is among the first five: by keywords, by meaning, and by both."""

import csv
from collections import Counter
from contextlib import closing
from pathlib import Path

from radeonchat.base.settings import SettingsStore
from radeonchat.documents import read_attachments
from radeonchat.documents.search import ranking
from radeonchat.documents.search.index import Index
from radeonchat.documents.search.meaning import Meanings
from radeonchat.documents.search.terms import terms_of
from radeonchat.models import read_model
from radeonchat.runtime import Runtime

FIRST = 5
RARE = 0.02  # a word is rare if no more than this share of the passages has it


def labelled(chosen_set: str) -> list[list[str]]:
    with Path(__file__).with_name("questions.tsv").open(encoding="utf-8") as file:
        return [
            row[1:]
            for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            if row[0] == chosen_set
        ]


def right_passages(index: Index, answer: str) -> set[int]:
    def squeezed(text: str) -> str:
        return "".join(text.replace("-", "").split())

    right = {id for id in index.ids() if squeezed(answer) in squeezed(index.passage(id).text)}
    assert right, f"no passage holds {answer!r}"
    return right


def shared_rare_words(index: Index, question: str, right: set[int]) -> list[str]:
    most = RARE * len(index.ids())
    holders = {term: set(index.matches(term).scores) for term in terms_of(question)}
    return [term for term, ids in holders.items() if len(ids) <= most and ids & right]


def measure(paths: list[Path], embedder_path: Path, chosen_set: str, index_path: Path | None) -> None:
    documents, embedder = read_attachments(paths).attachments, read_model(embedder_path, "embedding").ref
    found, asked = Counter(), Counter()
    with closing(Index(index_path)) as index, closing(Runtime(SettingsStore(), interactive=False)) as runtime:
        index.hold(documents, lambda _: None)
        print(f"{sum(each.pages for each in documents)} pages, {len(index.ids())} passages, {embedder.name}")

        def embed(texts):
            return runtime.embed(embedder, texts, client="documents", truncate=True).result().rows

        meanings = Meanings(index, embedder, embed)
        meanings.embed_passages(lambda _: None)
        for wording, question, answer in labelled(chosen_set):
            right = right_passages(index, answer)
            assert wording == "same" or not shared_rare_words(index, question, right), question
            keywords = ranking.keyword_scores(index, [(question, 1)])
            meaning = meanings.scores([(question, 1)], keywords)
            ways = {"keywords": (keywords, {}), "meaning": ({}, meaning), "both": (keywords, meaning)}
            for group in (wording, "all"):
                asked[group] += 1
                for way, scores in ways.items():
                    found[way, group] += bool(right.intersection(ranking.merged(*scores)[:FIRST]))
    print("| Search | Same words | No rare word shared | All |")
    for way in ways:
        cells = (f"{found[way, group]} of {asked[group]}" for group in ("same", "other", "all"))
        print(f"| {way} | {' | '.join(cells)} ({found[way, 'all'] / asked['all']:.0%}) |")
