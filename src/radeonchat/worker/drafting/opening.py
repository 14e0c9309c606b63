"""Makes the drafter that a load asks for."""

from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.worker.drafting.interface import LearnedDrafter
from radeonchat.worker.drafting.model import ModelDrafter
from radeonchat.worker.drafting.mtp import OwnCacheHead, SharedCacheHead
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.model import Model
from radeonchat.worker.native.spare_cores import SpareCores
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.protocol import DraftSpec, LoadSpec

_BATCH = 128
_SHORTLIST = 2
_ALL_LAYERS = 2**16
# Models of one family pad their vocabularies differently, and rename a few control tokens.
_SIZE_DIFFERENCE, _RENAMED_SHARE = 512, 0.01
_COMPARED_TOKENS = 2000


def draft_file_spec(spec: LoadSpec) -> LoadSpec | None:
    """How to load a drafter that has a file of its own."""
    if not (spec.draft and spec.draft.path):
        return None
    own = DraftSpec(spec.draft.kind)
    return replace(spec, path=spec.draft.path, later_parts=(), layers=_ALL_LAYERS, cpu_tensors=(), draft=own)


def open_drafter(spec: LoadSpec, target: Context, model: Model, cores: SpareCores) -> LearnedDrafter:
    """`model` holds the drafter's weights, and may be the target's own."""
    is_head = bool(spec.draft and spec.draft.kind == "mtp")
    spec = replace(
        draft_file_spec(spec) or spec,
        context=target.size,
        micro_batch=min(spec.micro_batch, _BATCH),
        slots=spec.slots if is_head else 1 + model.is_recurrent,
        rollback=0,
        expert_cache_bytes=0,
    )
    shared_tokens = _shared_tokens(target.model, model)
    outputs = {"n_outputs_max": spec.slots, "n_outputs_max_per_seq": 1}
    if not is_head:
        if not model.blocks or model.architecture.endswith("assistant"):
            raise _mismatch("It is a drafting head, not a whole model.")
        context = Context(model, spec, cores, _SHORTLIST, **outputs)
        if not context.has_memory:
            context.close()
            raise _mismatch("It cannot write text.")
        return ModelDrafter(context, shared_tokens)
    if not llama.llama_model_n_layer_nextn(model.handle):
        raise _mismatch("The file holds no drafting head.")
    if model.output_width != target.model.output_width or shared_tokens != Vocabulary(model.handle).size:
        raise _mismatch("The head was made for another model.")
    kind = llama.LLAMA_CONTEXT_TYPE_MTP
    head = Context(model, spec, cores, _SHORTLIST, ctx_type=kind, ctx_other=target.handle, **outputs)
    if llama.llama_get_ctx_other(head.handle):
        return SharedCacheHead(target, head)
    return OwnCacheHead(target, head)


def _shared_tokens(target: Model, draft: Model) -> int:
    ours, theirs = Vocabulary(target.handle), Vocabulary(draft.handle)
    shared = min(ours.size, theirs.size)
    compared = range(0, shared, max(1, shared // _COMPARED_TOKENS))
    if target is not draft and (
        abs(ours.size - theirs.size) > _SIZE_DIFFERENCE
        or not theirs.has_text
        or sum(ours.spelling(token) != theirs.spelling(token) for token in compared)
        > _RENAMED_SHARE * len(compared)
    ):
        raise _mismatch(f"Their vocabularies differ ({theirs.size:,} and {ours.size:,} tokens).")
    return shared


def _mismatch(reason: str) -> RadeonChatError:
    title = f"The draft model does not suit this model. {reason}"
    return failure("wrong_draft", title, "Choose a smaller model of the same family, or none.")
