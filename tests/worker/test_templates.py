import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import TEMPLATE_NAMES, Message, Request, ToolCall
from radeonchat.worker.prompts import sandbox
from radeonchat.worker.prompts.builtin_templates import BUILTIN_TEMPLATES
from radeonchat.worker.prompts.template import ChatTemplate

CHAT = (
    Message.of("system", "Answer in French."),
    Message.of("user", "First question"),
    Message.of("assistant", "First answer", reasoning="Old thoughts"),
    Message.of("user", "Second question"),
)
ALTERNATING = (
    "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
)


def render(source, messages=CHAT, **options):
    return ChatTemplate(source, "<s>", "</s>", lambda value: value).render(
        Request(messages, **options), messages
    )


def test_every_template_of_the_engine_renders_whole_or_is_refused_with_a_reason(engine_source):
    files = sorted((engine_source / "models" / "templates").glob("*.jinja"))
    refused = {}
    for file in files:
        try:
            prompt = render(file.read_text(encoding="utf-8"))
        except RadeonChatError as error:
            refused[file.stem] = error.finding
        else:
            assert [message.text for message in CHAT if message.text not in prompt] == [], file.name
            assert "Old thoughts" not in prompt, file.name
    assert len(files) - len(refused) >= 76, list(refused)
    assert all(f.cause == "template_error" and f.action == "pick_template" for f in refused.values())


def test_every_template_that_renders_can_continue_a_cut_reply(engine_source):
    messages = (Message.of("user", "Count"), Message.of("assistant", "One, two, "))
    endings = set()
    for file in (engine_source / "models" / "templates").glob("*.jinja"):
        try:
            endings.add(render(file.read_text(encoding="utf-8"), messages, continue_last=True)[-10:])
        except RadeonChatError as error:
            assert error.finding.cause == "template_error"
    assert endings == {"One, two, "}


def test_cut_reasoning_is_continued_inside_its_markers(engine_source):
    source = (engine_source / "models/templates/Qwen-Qwen3-0.6B.jinja").read_text(encoding="utf-8")
    messages = (Message.of("user", "Sum"), Message.of("assistant", "", reasoning="Two and"))
    assert render(source, messages, continue_last=True).endswith("<think>\nTwo and")


def test_the_reasoning_switch_reaches_the_template(engine_source):
    source = (engine_source / "models/templates/Qwen-Qwen3-0.6B.jinja").read_text(encoding="utf-8")
    assert render(source, thinking=False).endswith("</think>\n\n")
    assert render(source).endswith("assistant\n")


def test_a_refused_system_prompt_goes_before_the_first_user_turn():
    messages = (Message.of("system", "Answer in French."), Message.of("user", "Hi"))
    assert render(ALTERNATING, messages) == "[user:Answer in French.\n\nHi]"


def test_a_system_prompt_that_the_template_would_skip_is_kept():
    source = "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}"
    assert render(source).startswith("[Answer in French.\n\nFirst question]")


def test_two_user_turns_in_a_row_are_merged_where_the_template_insists():
    assert render(ALTERNATING, (Message.of("user", "a"), Message.of("user", "b"))) == "[user:a\n\nb]"


def test_tool_arguments_reach_the_template_as_values_and_json_is_not_escaped():
    source = "{% for m in messages %}{{ m.content }}{{ m.tool_calls[0].function.arguments | tojson if m.tool_calls }}{% endfor %}"  # noqa: E501
    messages = (
        Message.of("user", "?"),
        Message.of("assistant", "", tool_calls=(ToolCall("1", "f", '{"a":"<é>"}'),)),
    )
    assert render(source, messages) == '?{"a": "<é>"}'


def test_message_text_is_never_run_as_a_template():
    assert "{{ 6 * 7 }}" in render(ALTERNATING, (Message.of("user", "{{ 6 * 7 }}"),))


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_builtin_templates_keep_every_message(name):
    prompt = render(BUILTIN_TEMPLATES[name].source)
    assert all(message.text in prompt for message in CHAT)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "too long"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{{ 'a' * 10000000000 }}", "too large"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% if %}", "Expected an expression"),
        ("Nothing but this", "leaves the message out"),
    ],
)
def test_a_broken_template_is_refused(monkeypatch, source, reason):
    if reason == "too long":
        monkeypatch.setattr(sandbox, "DEADLINE_SECONDS", 0.3)
    with pytest.raises(RadeonChatError, match=reason):
        render(source)


def test_a_template_that_eats_memory_is_stopped(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_MEMORY_GROWTH", 2**24)
    monkeypatch.setattr(sandbox, "DEADLINE_SECONDS", 120)
    with pytest.raises(RadeonChatError, match="too much memory"):
        render("{% for a in range(9999) %}{% for b in range(9999) %}{{ a * b }}{% endfor %}{% endfor %}")
