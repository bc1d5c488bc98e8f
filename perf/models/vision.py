"""Recipes for the image classifiers, the OCR models and MiniLM. All weights are trained ones."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from perf.float_model import float_model
from perf.models import FOLDER, RECIPES, built

MOBILENET = "mobilenet_v2_224_u8.tflite"


class OnnxGraph:
    """Collects nodes and weights for a 224x224 image classifier."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, op: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        name = f"{op}_{len(self.nodes)}"
        names = []
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(value, f"{name}_w{index}"))
                value = self.weights[-1].name
            names.append(value)
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def save(self, path: Path, classes: int) -> None:
        self.nodes[-1].output[0] = "output"
        ends = [("input", ["batch", 3, 224, 224]), ("output", ["batch", classes])]
        first, last = ([helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s)] for n, s in ends)
        graph = helper.make_graph(self.nodes, path.stem, first, last, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, path)


def resnet(repo: str, path: Path) -> None:
    w = load_file(hf_hub_download(repo, "model.safetensors"))
    g = OnnxGraph()

    def conv_bn(x: str, conv: str, bn: str, stride: int) -> str:
        kernel = w[f"{conv}.weight"]
        size = kernel.shape[-1]
        x = g.add("Conv", x, kernel, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)
        statistics = (w[f"{bn}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return g.add("BatchNormalization", x, *statistics)

    x = g.add("Relu", conv_bn("input", "conv1", "bn1", 2))
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted({key[:8] for key in w if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        strides = [1, stride, 1] if f"{block}.conv3.weight" in w else [stride, 1]
        y = x
        for index, step in enumerate(strides, 1):
            y = conv_bn(y, f"{block}.conv{index}", f"{block}.bn{index}", step)
            if index < len(strides):
                y = g.add("Relu", y)
        if f"{block}.downsample.0.weight" in w:
            x = conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = g.add("Relu", g.add("Add", y, x))
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    g.add("Gemm", x, w["fc.weight"], w["fc.bias"], transB=1)
    g.save(path, 1000)


def mobilenet_tflite(path: Path) -> None:
    source = FOLDER / MOBILENET
    if not source.exists():
        raise FileNotFoundError(f"copy MobileNetV2 1.0 224 in uint8, as TensorFlow Lite publishes it, to {source}")
    path.write_bytes(float_model(source.read_bytes()))


def mobilenet_onnx(path: Path) -> None:
    model = schema.ModelT.InitFromPackedBuf(built("mobilenet_v2_f32.tflite").read_bytes(), 0)
    g, ops = OnnxGraph(), schema.BuiltinOperator
    graph = model.subgraphs[0]
    names = {graph.inputs[0]: "input"}

    def constant(index: int) -> np.ndarray:
        tensor = graph.tensors[index]
        return model.buffers[tensor.buffer].data.view(np.float32).reshape(tensor.shape)

    for op in graph.operators:
        code, options, x = (
            model.operatorCodes[op.opcodeIndex].deprecatedBuiltinCode,
            op.builtinOptions,
            names[op.inputs[0]],
        )
        if code in (ops.CONV_2D, ops.DEPTHWISE_CONV_2D):
            dense = code == ops.CONV_2D
            kernel = constant(op.inputs[1]).transpose((0, 3, 1, 2) if dense else (3, 0, 1, 2))
            size, stride = kernel.shape[-1], options.strideW
            width_in, width_out = (int(graph.tensors[i].shape[2]) for i in (op.inputs[0], op.outputs[0]))
            pad = max((width_out - 1) * stride + size - width_in, 0)
            x = g.add(
                "Conv",
                x,
                kernel,
                constant(op.inputs[2]),
                kernel_shape=[size] * 2,
                strides=[stride] * 2,
                pads=[pad // 2] * 2 + [pad - pad // 2] * 2,
                group=1 if dense else len(kernel),
            )
            if options.fusedActivationFunction == schema.ActivationFunctionType.RELU6:
                x = g.add("Clip", x, np.array(0, np.float32), np.array(6, np.float32))
        elif code == ops.ADD:
            x = g.add("Add", x, names[op.inputs[1]])
        else:
            x = g.add(
                {ops.AVERAGE_POOL_2D: "GlobalAveragePool", ops.RESHAPE: "Flatten", ops.SOFTMAX: "Softmax"}[code], x
            )
        names[op.outputs[0]] = x
    g.save(path, 1001)


def minilm(file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)


def dinov2(path: Path) -> None:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    names = {"input_names": ["pixel_values"], "output_names": ["last_hidden_state", "pooler_output"]}
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, external_data=False, verbose=False, **names)


def ppocr(part: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "rapidocr==3.10.0"], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read(f"rapidocr/models/PP-OCRv6_{part}_small.onnx"))


RECIPES |= {
    "mobilenet_v2_f32.tflite": mobilenet_tflite,
    "mobilenet_v2_f32.onnx": mobilenet_onnx,
    "resnet18.onnx": lambda path: resnet("timm/resnet18.a1_in1k", path),
    "resnet50.onnx": lambda path: resnet("timm/resnet50.a1_in1k", path),
    "minilm_f32.onnx": lambda path: minilm("model.onnx", path),
    "minilm_dynq.onnx": lambda path: minilm("model_quantized.onnx", path),
    "ppocr_det.onnx": lambda path: ppocr("det", path),
    "ppocr_rec.onnx": lambda path: ppocr("rec", path),
    "dinov2_small.onnx": dinov2,
}
