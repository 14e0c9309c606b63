import pytest

TEXTS = {
    "weather": "今天北京的天气很好",
    "coffee": "Meet at the Café Größe near the Δέλτα",
    "russian": "Да, это Москва",
    "code": "Use C++ and a[i]*2 with snake_case, 100% of the time 🦙",
}


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("天气", "weather"), ("京", "weather"), ("北京的天气", "weather"), ("天气 北京", "weather"),
        ("cafe", "coffee"), ("GRÖSSE", "coffee"), ("δελτα", "coffee"), ('"near the"', "coffee"),
        ("да", "russian"), ("моск", "russian"), ("russ", "russian"),
        ("c++", "code"), ("a[i]*2", "code"), ("ake_ca", "code"), ("%", "code"), ("🦙", "code"),
        ('"the near"', None), ("天气 cafe", None), ("M*t", None), ("' OR 1=1 --", None), ('"', None),
        ("\0\ud800", None), ("x" * 100_000, None),
    ],
    ids=lambda value: ascii(value)[:24],
)  # fmt: skip
def test_search_finds_what_people_type(app, query, found):
    for title, text in TEXTS.items():
        app.session.new_chat()
        app.send(title)
        app.job.write(text)
    app.settle()
    assert [app.history.get(hit.chat_id).name for hit in app.search(query)] == ([found] if found else [])


def test_a_hit_quotes_its_place_and_opens_on_its_branch(app, start, tmp_path):
    app.turn("Animals", "Größe ﬁ é " * 50 + "the okapi hides")
    app.session.regenerate(app.session.messages[-1].id)
    app.answer("A cat")
    [hit] = app.search("OKAPI")
    assert hit.excerpt.startswith("…") and 0 < hit.excerpt.index("okapi") < 16
    app.session.open(hit.chat_id, hit.message_id)
    assert app.texts[-1].endswith("hides")
    app.history.exporter([app.session.chat], file := tmp_path / "chat.md")()
    assert "okapi" in file.read_text("utf-8") and "A cat" not in file.read_text("utf-8")
    app.close()
    assert start().texts[-1].endswith("hides")


def test_a_search_that_was_overtaken_never_answers(app):
    app.turn("Animals", "okapi")
    stale = []
    app.history.search("oka", stale.append)
    assert app.search("okapi") and not stale
