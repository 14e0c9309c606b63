"""What a model can load without: a drafter or expert cache that fails, and a companion file that is gone."""

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.models import ModelInfo, with_chosen_files
from radeonchat.planning import Plan


def without_an_extra(
    model: ModelInfo, options: LoadOptions, failed: Plan, why: Finding
) -> tuple[ModelInfo, LoadOptions, Finding] | None:
    """None when the plan had no extra."""

    def note(cause: str, extra: str) -> Finding:
        title = f"Running without {extra}, since the model did not load with it."
        detail = f"{why.title}\n{why.detail}".strip()
        return Finding(cause, title, "Replies are the same, but may be slower.", "warning", detail=detail)

    if failed.draft and (model.draft or options.mtp is not False):
        extra = "its draft model" if failed.draft.kind == "model" else "its MTP head"
        return (
            replace(model, draft=None),
            replace(options, mtp=False, draft=None),
            note("draft_failed", extra),
        )
    if failed.expert_cache_bytes and options.expert_cache is not False:
        return model, replace(options, expert_cache=False), note("expert_cache_failed", "the expert cache")
    return None


def with_remembered_files(
    model: ModelInfo, options: LoadOptions
) -> tuple[ModelInfo, LoadOptions, tuple[Finding, ...]]:
    """A draft model or a projector that has been deleted since must not keep its model from loading."""
    try:
        return with_chosen_files(model, options), options, ()
    except RadeonChatError as error:
        note = replace(error.finding, fix=f"{model.name} runs without it.", severity="warning", action=None)
        return model, replace(options, draft=None, projector=None), (note,)
