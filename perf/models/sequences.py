"""Recipes for the language and speech models, in the forms in which such models are published."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

from perf.models import RECIPES, built

OPSET = 17
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
Axes = dict[str, dict[int, str]]  # the open axes of each input or output, in the model's order


def download(repo: str, file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repo, file), path)


def export(model, forward: Callable, examples: list, inputs: Axes, outputs: Axes, path: Path) -> None:
    """Trace a function that uses the weights of a PyTorch model."""
    import torch

    class Traced(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *arguments):
            return forward(*arguments)

    with torch.no_grad():
        torch.onnx.export(
            Traced().eval(),
            tuple(examples),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=inputs | outputs,
            opset_version=OPSET,
            dynamo=False,
        )


def language_model(repo: str, path: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    model = AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32, attn_implementation="eager")

    def forward(ids, mask, positions, *past):
        cache = DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=False)):
            cache.update(keys, values, index)  # makes the layer; the next line keeps its Concat out of the graph
            cache.layers[index].keys, cache.layers[index].values = keys, values
        new, total = ids.shape[1], mask.shape[1]
        earlier = torch.arange(total)[None, :] <= torch.arange(total - new, total)[:, None]
        bias = torch.where(earlier[None, None] & (mask[:, None, None, :] > 0), 0.0, torch.finfo(torch.float32).min)
        result = model(ids, attention_mask=bias, position_ids=positions, past_key_values=cache, use_cache=True)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    ones = torch.ones(1, 7, dtype=torch.long)
    layers = model(ones[:, :4], use_cache=True).past_key_values.layers
    past = [part.detach() for layer in layers for part in (layer.keys, layer.values)]
    parts = [f"{index}.{part}" for index in range(len(layers)) for part in ("key", "value")]
    tokens = {0: "batch", 1: "seq"}
    inputs = {"input_ids": tokens, "attention_mask": {0: "batch", 1: "total"}, "position_ids": tokens}
    inputs |= {f"past_key_values.{part}": {0: "batch", 2: "past"} for part in parts}
    outputs = {"logits": tokens} | {f"present.{part}": {0: "batch", 2: "total"} for part in parts}
    export(model, forward, [ones[:, :3].clone(), ones, torch.arange(4, 7)[None], *past], inputs, outputs, path)


def whisper():
    from transformers import WhisperForConditionalGeneration

    return WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny", attn_implementation="eager")


def whisper_encoder(path: Path) -> None:
    import torch

    encoder = whisper().model.encoder
    axes = {"input_features": {0: "batch"}}, {"last_hidden_state": {}}
    export(encoder, lambda features: encoder(features).last_hidden_state, [torch.zeros(1, 80, 3000)], *axes, path)


def whisper_step(model, ids, audio=None, past=()) -> tuple:
    """Logits, and the keys and values that are new. The first step gets the encoded audio, later ones the past."""
    import torch

    def heads(x):
        return x.view(x.shape[0], -1, 6, 64).transpose(1, 2)

    def attend(attention, x, keys, values, bias=0):
        weights = torch.softmax(heads(attention.q_proj(x) * 64**-0.5) @ keys.transpose(2, 3) + bias, -1)
        return attention.out_proj((weights @ values).transpose(1, 2).reshape(x.shape[0], -1, 384))

    decoder, count, start, present = model.model.decoder, ids.shape[1], past[0].shape[2] if past else 0, []
    x = decoder.embed_tokens(ids) + decoder.embed_positions.weight[start : start + count]
    bias = 0 if past else torch.triu(torch.full((count, count), torch.finfo(torch.float32).min), 1)
    for index, layer in enumerate(decoder.layers):
        normal = layer.self_attn_layer_norm(x)
        said = [heads(layer.self_attn.k_proj(normal)), heads(layer.self_attn.v_proj(normal))]
        if past:
            said = [torch.cat(pair, 2) for pair in zip(past[4 * index : 4 * index + 2], said, strict=False)]
            heard = past[4 * index + 2 : 4 * index + 4]
        else:
            heard = [heads(layer.encoder_attn.k_proj(audio)), heads(layer.encoder_attn.v_proj(audio))]
        present += said if past else said + heard
        x = x + attend(layer.self_attn, normal, *said, bias)
        x = x + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(x), *heard)
        x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
    return model.proj_out(decoder.layer_norm(x)), *present


def branch(graph: onnx.GraphProto, prefix: str, outputs: list[str], weights: dict) -> onnx.GraphProto:
    """A graph as a branch of an If. Its weights move to `weights`, equal ones once; outputs that it lacks are empty."""
    names = {"": ""} | {tensor.name: tensor.name for tensor in graph.input}
    for tensor in graph.initializer:
        name = "w" + hashlib.md5(tensor.raw_data + str(tensor.dims).encode()).hexdigest()
        names[tensor.name], weights[name] = name, tensor
        tensor.name = name
    empty = numpy_helper.from_array(np.zeros((0, 6, 1, 64), np.float32))
    lacking = [name for name in outputs if all(name != tensor.name for tensor in graph.output)]
    nodes = [*graph.node, *(helper.make_node("Constant", [], [name], value=empty) for name in lacking)]
    for node in nodes:
        node.input[:] = [names.get(name, prefix + name) for name in node.input]
        node.output[:] = [names.get(name, prefix + name) for name in node.output]
        node.name = node.name and prefix + node.name
    results = [helper.make_tensor_value_info(prefix + name, onnx.TensorProto.FLOAT, None) for name in outputs]
    return helper.make_graph(nodes, prefix, [], results)


def merge(first: onnx.GraphProto, later: onnx.GraphProto, path: Path) -> None:
    outputs, weights = [tensor.name for tensor in first.output], {}
    choice = helper.make_node(
        "If",
        ["use_cache_branch"],
        outputs,
        else_branch=branch(first, "first/", outputs, weights),
        then_branch=branch(later, "cached/", outputs, weights),
    )
    switch = helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    inputs = [*first.input, *later.input[1:], switch]
    graph = helper.make_graph([choice], "merged", inputs, first.output, weights.values())
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8), path)


def whisper_decoder(path: Path) -> None:
    import torch

    def traced(forward: Callable, examples: list, inputs: Axes, outputs: Axes) -> onnx.GraphProto:
        tokens = {0: "batch", 1: "seq"}
        export(model, forward, examples, {"input_ids": tokens} | inputs, {"logits": tokens} | outputs, path)
        return onnx.load(path).graph

    def cache(prefix: str, *sides: str) -> Axes:
        names = [f"{prefix}.{index}.{side}.{part}" for index in range(4) for side in sides for part in ("key", "value")]
        return {name: {0: "batch", 2: f"{name}_len"} for name in names}

    model, past = whisper(), cache("past_key_values", "decoder", "encoder")
    first = traced(
        lambda ids, audio: whisper_step(model, ids, audio=audio),
        [torch.ones(1, 4, dtype=torch.long), torch.zeros(1, 30, 384)],
        {"encoder_hidden_states": {0: "batch", 1: "frames"}},
        cache("present", "decoder", "encoder"),
    )
    later = traced(
        lambda ids, *past: whisper_step(model, ids, past=past),
        [torch.ones(1, 1, dtype=torch.long), *(torch.zeros(1, 6, 4 if "decoder" in name else 30, 64) for name in past)],
        past,
        cache("present", "decoder"),
    )
    merge(first, later, path)


def four_bit(source: str, path: Path, accuracy_level: int | None = None) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.load(built(source))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def minilm_fused(path: Path) -> None:
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    options = FusionOptions("bert")
    options.enable_gelu_approximation = True
    optimize_model(str(built("minilm_f32.onnx")), "bert", 12, 384, options, opt_level=0).save_model_to_file(str(path))


def minilm_half(path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(built("minilm_f32.onnx")), keep_io_types=True), path)


RECIPES |= {
    "smollm2.onnx": lambda path: language_model("HuggingFaceTB/SmolLM2-135M-Instruct", path),
    "smollm2_q4.onnx": lambda path: four_bit("smollm2.onnx", path, accuracy_level=4),
    "whisper_encoder.onnx": whisper_encoder,
    "whisper_decoder.onnx": whisper_decoder,
    "minilm_O3.onnx": minilm_fused,
    "minilm_q4.onnx": lambda path: four_bit("minilm_f32.onnx", path),
    "minilm_fp16.onnx": minilm_half,
    "piper.onnx": lambda path: download("rhasspy/piper-voices", PIPER_VOICE, path),
    "piper.onnx.json": lambda path: download("rhasspy/piper-voices", f"{PIPER_VOICE}.json", path),
    "kokoro.onnx": lambda path: download(KOKORO, "onnx/model.onnx", path),
    "kokoro_quantized.onnx": lambda path: download(KOKORO, "onnx/model_quantized.onnx", path),
}
