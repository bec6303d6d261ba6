"""A real language model that is small enough for tests, and too small for real use."""

import json
import os
from pathlib import Path

import gguf
import numpy as np
from filelock import FileLock
from huggingface_hub import hf_hub_download

MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT_TEMPLATE = Path(__file__).with_suffix(".jinja")

# Add these to an Instance's environment. TOP_K=1 makes the replies repeatable.
LLAMA_ENV = {
    "LLAMA_ARG_CHAT_TEMPLATE_FILE": str(CHAT_TEMPLATE),
    "LLAMA_ARG_CTX_SIZE": "8192",
    "LLAMA_ARG_N_PARALLEL": "1",
    "LLAMA_ARG_N_PREDICT": "64",
    "LLAMA_ARG_THREADS": "1",
    "LLAMA_ARG_TOP_K": "1",
}

# Worded like the template's examples, so the model answers it with suggest_tier_upgrade.
TOOL_PROMPT = "Suggest a tier upgrade because the task is hard."


def get_tiny_gguf():
    """Return the path of the model's GGUF file, which is built on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "onnie-tests"
    path = cache / "smollm2-135m-q8_0.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            temporary_path = path.with_suffix(".draft")
            convert_to_gguf(temporary_path)
            temporary_path.rename(path)
    return path


def convert_to_gguf(path):
    """conda-forge's llama.cpp comes without its converter."""
    config = read_json("config.json")
    writer = gguf.GGUFWriter(path, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, config)
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_architecture(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer, config):
    tokenizer = read_json("tokenizer.json")
    token_ids, token_merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(token_ids, key=token_ids.get)
    special_tokens = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL
            for token in tokens
        ]
    )
    writer.add_token_merges(
        [
            token_pair if isinstance(token_pair, str) else " ".join(token_pair)
            for token_pair in token_merges
        ]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])


def add_weights(writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    quantization = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in read_tensors():
        if "q_proj" in name:
            tensor = interleave_for_rope(tensor, config["num_attention_heads"])
        elif "k_proj" in name:
            tensor = interleave_for_rope(tensor, config["num_key_value_heads"])
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(
                gguf_name, gguf.quantize(tensor, quantization), raw_dtype=quantization
            )


def interleave_for_rope(tensor, head_count):
    """llama.cpp rotates neighbouring rows; transformers rotates the two halves of a head."""
    return tensor.reshape(head_count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


def read_tensors():
    """Read safetensors by hand: numpy has no bfloat16, which is the top half of a float32."""
    raw_bytes = np.memmap(hf_hub_download(MODEL_REPOSITORY, "model.safetensors"), np.uint8, "r")
    header_end_offset = 8 + int.from_bytes(raw_bytes[:8].tobytes(), "little")
    index = json.loads(raw_bytes[8:header_end_offset].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16"
        data_start, data_end = entry["data_offsets"]
        high_bits = raw_bytes[header_end_offset + data_start : header_end_offset + data_end].view(
            "<u2"
        )
        yield name, (high_bits.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def read_json(name):
    return json.loads(Path(hf_hub_download(MODEL_REPOSITORY, name)).read_text(encoding="utf-8"))
