"""Templates that the user can pick for a model that has none. The names are `TEMPLATE_NAMES`."""

from typing import NamedTuple


class BuiltinTemplate(NamedTuple):
    source: str
    turn_markers: tuple[str, ...]  # a model that lacks these as tokens spells them out, which ends its reply


def _template(turn: str, opening: str, *turn_markers: str) -> BuiltinTemplate:
    loop = "{% for m in messages %}{{ " + turn + " }}{% endfor %}"
    return BuiltinTemplate(
        loop + "{% if add_generation_prompt %}{{ " + opening + " }}{% endif %}", turn_markers
    )


BUILTIN_TEMPLATES = {
    "ChatML": _template(
        r"'<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n'",
        r"'<|im_start|>assistant\n'",
        "<|im_end|>",
        "<|im_start|>",
    ),
    "Llama 3": _template(
        r"'<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content + '<|eot_id|>'",
        r"'<|start_header_id|>assistant<|end_header_id|>\n\n'",
        "<|eot_id|>",
        "<|start_header_id|>",
    ),
    "Gemma": _template(
        r"raise_exception('no system role') if m.role == 'system' else '<start_of_turn>'"
        r" + ('model' if m.role == 'assistant' else 'user') + '\n' + m.content + '<end_of_turn>\n'",
        r"'<start_of_turn>model\n'",
        "<end_of_turn>",
        "<start_of_turn>",
    ),
    "Mistral": _template(
        r"raise_exception('no system role') if m.role == 'system' else"
        r" (m.content + eos_token if m.role == 'assistant' else '[INST] ' + m.content + ' [/INST]')",
        "''",
        "[INST]",
    ),
    "Phi-3": _template(
        r"'<|' + m.role + '|>\n' + m.content + '<|end|>\n'", r"'<|assistant|>\n'", "<|end|>", "<|user|>"
    ),
    "Alpaca": _template(
        r"{'system': '', 'assistant': '### Response:\n'}.get(m.role, '### Instruction:\n')"
        r" + m.content + '\n\n'",
        r"'### Response:\n'",
        "### Instruction:",
    ),
    "Plain text": _template(r"m.role | capitalize + ': ' + m.content + '\n\n'", "'Assistant:'", "\nUser:"),
}
