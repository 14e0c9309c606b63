"""The tensors that llama.cpp expects of each architecture in shapes.py, with dimensions in numpy's order."""


def tensor_dimensions(shape):
    tensors = {"token_embd": (shape.vocabulary, shape.width)}
    tensors["token_embd_norm" if shape.architecture in ("lfm2", "bert") else "output_norm"] = (shape.width,)
    if shape.architecture == "bert":
        tensors |= {"position_embd": (shape.context, shape.width)} | _norms(shape, "token_embd_norm.bias")
    if shape.architecture == "gemma4-assistant":
        outer = shape.keys["embedding_length_out"]
        tensors["nextn.pre_projection"] = (shape.width, 2 * outer)
        tensors |= {"nextn.post_projection": (outer, shape.width), "rope_freqs": (shape.head_size // 2,)}
    if not shape.tied:
        tensors["output"] = (shape.vocabulary, shape.width)
    if shape.architecture == "gemma4":
        per_layer = shape.keys["embedding_length_per_layer_input"]
        tensors["per_layer_token_embd"] = (shape.vocabulary, per_layer * shape.blocks)
        tensors["per_layer_model_proj"] = (per_layer * shape.blocks, shape.width)
        tensors["per_layer_proj_norm"] = (per_layer,)
        tensors["rope_freqs"] = (shape.head_size // 2,)
    for block in range(shape.blocks):
        first_norm = {} if shape.architecture == "bert" else _norms(shape, "attn_norm")
        parts = first_norm | _BLOCKS[shape.architecture](shape, block)
        tensors |= {f"blk.{block}.{name}": dimensions for name, dimensions in parts.items()}
    complete = (".bias", ".ssm_a", ".ssm_d")
    return {name if name.endswith(complete) else f"{name}.weight": size for name, size in tensors.items()}


def _norms(shape, *names):
    return dict.fromkeys(names, (shape.width,))


def _head_norms(head_size):
    return {"attn_q_norm": (head_size,), "attn_k_norm": (head_size,)}


def _kv_heads(shape, block):
    return shape.kv_heads[block] if isinstance(shape.kv_heads, list) else shape.kv_heads


def _attention(shape, block, head_size=None):
    size = head_size or shape.head_size
    queries, keys, width = shape.heads * size, _kv_heads(shape, block) * size, shape.width
    return {
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
    }


def _feed_forward(shape, suffix="", inner=None, count=()):
    up = (*count, inner or shape.feed_forward, shape.width)
    return {f"ffn_gate{suffix}": up, f"ffn_up{suffix}": up, f"ffn_down{suffix}": (*count, up[-1], up[-2])}


def _experts(shape):
    count, inner = shape.keys["expert_count"], shape.keys["expert_feed_forward_length"]
    return {"ffn_gate_inp": (count, shape.width)} | _feed_forward(shape, "_exps", inner, (count,))


def _state_space(shape):
    return (
        shape.keys.get(f"ssm.{key}") for key in ("inner_size", "state_size", "time_step_rank", "group_count")
    )


def _llama(shape, block):
    return _attention(shape, block) | _norms(shape, "ffn_norm") | _feed_forward(shape)


def _qwen3(shape, block):
    return _llama(shape, block) | _head_norms(shape.head_size)


def _qwen3_experts(shape, block):
    return (
        _attention(shape, block) | _head_norms(shape.head_size) | _norms(shape, "ffn_norm") | _experts(shape)
    )


def _phi3(shape, block):
    fused = (shape.heads + 2 * shape.kv_heads) * shape.head_size
    return _norms(shape, "ffn_norm") | {
        "attn_qkv": (fused, shape.width),
        "attn_output": (shape.width, shape.width),
        "ffn_up": (2 * shape.feed_forward, shape.width),
        "ffn_down": (shape.width, shape.feed_forward),
    }


def _gemma2(shape, block):
    return _llama(shape, block) | _norms(shape, "post_attention_norm", "post_ffw_norm")


def _gemma3(shape, block):
    return _gemma2(shape, block) | _head_norms(shape.head_size)


def _gemma4(shape, block):
    sliding = shape.keys["attention.sliding_window_pattern"][block]
    head_size = shape.keys["attention.key_length_swa"] if sliding else shape.head_size
    per_layer = shape.keys["embedding_length_per_layer_input"]
    tensors = _gemma2(shape, block) | _attention(shape, block, head_size) | _head_norms(head_size)
    tensors |= {"inp_gate": (per_layer, shape.width), "proj": (shape.width, per_layer)}
    return tensors | _norms(shape, "post_norm")


def _gemma4_head(shape, block):
    own = ("attn_q", "attn_output", "attn_q_norm", "post_attention_norm", "post_ffw_norm")
    tensors = _gemma4(shape, block).items()
    return {name: size for name, size in tensors if name in own or "ffn" in name} | {
        "layer_output_scale": (1,)
    }


def _bert(shape, block):
    norms = [f"{name}_output_norm{part}" for name in ("attn", "layer") for part in ("", ".bias")]
    tensors = _attention(shape, block) | _feed_forward(shape) | _norms(shape, *norms)
    return {name: size for name, size in tensors.items() if name != "ffn_gate"}


def _gpt_oss(shape, block):
    experts = _experts(shape)
    biases = {f"{name}.bias": dimensions[:-1] for name, dimensions in experts.items()}
    tensors = _attention(shape, block) | _norms(shape, "post_attention_norm", "attn_output.bias")
    return tensors | {"attn_sinks": (shape.heads,)} | experts | biases


def _mamba(shape, block):
    inner, state, rank, _ = _state_space(shape)
    return {
        "ssm_in": (2 * inner, shape.width),
        "ssm_conv1d": (inner, 4),
        "ssm_conv1d.bias": (inner,),
        "ssm_x": (rank + 2 * state, inner),
        "ssm_dt": (inner, rank),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, state),
        "ssm_d": (inner,),
        "ssm_out": (shape.width, inner),
    }


def _granite_hybrid(shape, block):
    if _kv_heads(shape, block):
        return _llama(shape, block)
    inner, state, heads, groups = _state_space(shape)
    channels = inner + 2 * groups * state
    mixer = {
        "ssm_in": (inner + channels + heads, shape.width),
        "ssm_conv1d": (channels, 4),
        "ssm_conv1d.bias": (channels,),
        "ssm_dt.bias": (heads,),
        "ssm_a": (heads, 1),
        "ssm_d": (heads, 1),
        "ssm_norm": (groups, inner // groups),
        "ssm_out": (shape.width, inner),
    }
    return mixer | _norms(shape, "ffn_norm") | _feed_forward(shape)


def _lfm2(shape, block):
    if _kv_heads(shape, block):
        return _qwen3(shape, block)
    mixer = {
        "shortconv.conv": (shape.width, shape.keys["shortconv.l_cache"]),
        "shortconv.in_proj": (3 * shape.width, shape.width),
        "shortconv.out_proj": (shape.width, shape.width),
    }
    return mixer | _norms(shape, "ffn_norm") | _feed_forward(shape)


def _qwen35(shape, block):
    tensors = _norms(shape, "post_attention_norm") | _feed_forward(shape)
    is_draft = block >= shape.blocks - shape.keys.get("nextn_predict_layers", 0)
    if is_draft:
        tensors |= _norms(shape, "nextn.enorm", "nextn.hnorm")
        tensors["nextn.eh_proj"] = (shape.width, 2 * shape.width)
    if is_draft or (block + 1) % shape.keys["full_attention_interval"] == 0:
        gated_queries = {"attn_q": (2 * shape.heads * shape.head_size, shape.width)}
        return tensors | _attention(shape, block) | _head_norms(shape.head_size) | gated_queries
    inner, state, heads, groups = _state_space(shape)
    channels = inner + 2 * groups * state
    return tensors | {
        "attn_qkv": (channels, shape.width),
        "attn_gate": (inner, shape.width),
        "ssm_conv1d": (channels, 4),
        "ssm_dt.bias": (heads,),
        "ssm_a": (heads,),
        "ssm_beta": (heads, shape.width),
        "ssm_alpha": (heads, shape.width),
        "ssm_norm": (state,),
        "ssm_out": (shape.width, inner),
    }


def _deepseek2(shape, block):
    rank, query_rank = shape.keys["attention.kv_lora_rank"], shape.keys["attention.q_lora_rank"]
    rope = shape.keys["rope.dimension_count"]
    queries = shape.heads * (shape.head_size + rope)
    tensors = _norms(shape, "ffn_norm") | {
        "attn_kv_a_norm": (rank,),
        "attn_kv_a_mqa": (rank + rope, shape.width),
        "attn_k_b": (shape.heads, rank, shape.head_size),
        "attn_v_b": (shape.heads, shape.head_size, rank),
        "attn_output": (shape.width, shape.heads * shape.head_size),
    }
    if query_rank:
        tensors |= {"attn_q_a": (query_rank, shape.width), "attn_q_a_norm": (query_rank,)}
        tensors["attn_q_b"] = (queries, query_rank)
    else:
        tensors["attn_q"] = (queries, shape.width)
    if block < shape.keys["leading_dense_block_count"]:
        return tensors | _feed_forward(shape)
    return (
        tensors | _experts(shape) | _feed_forward(shape, "_shexp", shape.keys["expert_feed_forward_length"])
    )


_BLOCKS = {
    "llama": _llama,
    "qwen3": _qwen3,
    "qwen3moe": _qwen3_experts,
    "phi3": _phi3,
    "gemma2": _gemma2,
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "gemma4-assistant": _gemma4_head,
    "bert": _bert,
    "gpt-oss": _gpt_oss,
    "mamba": _mamba,
    "granitehybrid": _granite_hybrid,
    "lfm2": _lfm2,
    "qwen35": _qwen35,
    "deepseek2": _deepseek2,
}
