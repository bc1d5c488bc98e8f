"""Tiny seeded language models with a cache, as exporters write them."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

HEADS, GROUPS, DEPTH, WORDS, LONGEST = 4, 2, 16, 96, 1024
WIDTH = HEADS * DEPTH


class Builder:
    """Adds nodes whose operands are names or arrays."""

    def __init__(self, seed=0, dtype=np.float32):
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []
        self.random, self.dtype, self._numbers = np.random.default_rng(seed), dtype, itertools.count()

    def __call__(self, kind, *operands, outputs=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        results = [f"{kind}{next(self._numbers)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, results[0], **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, values):
        array = np.asarray(values, self.dtype if isinstance(values, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"constant{next(self._numbers)}"))
        return self.constants[-1].name

    def noise(self, *shape, scale=1.0, mean=0.0):
        return self.random.normal(mean, scale, shape).astype(self.dtype)

    def input(self, name, shape, dtype=None):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name, value):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)), None)
        )

    def dense(self, x, depth, columns):
        return self("MatMul", x, self.noise(depth, columns, scale=depth**-0.5))

    def heads(self, x, count):
        return self("Transpose", self("Reshape", x, [0, 0, count, DEPTH]), perm=[0, 2, 1, 3])

    def attention(self, queries, keys, values, bias=None):
        scores = self("Mul", self("MatMul", queries, self("Transpose", keys, perm=[0, 1, 3, 2])), DEPTH**-0.5)
        mixed = self("MatMul", self("Softmax", self("Add", scores, bias) if bias else scores), values)
        return self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])

    def rms_norm(self, x):
        wide = self("Cast", x, to=TensorProto.FLOAT)
        mean = self("ReduceMean", self("Pow", wide, np.float32(2)), axes=[-1])
        factor = self("Div", np.float32(1), self("Sqrt", self("Add", mean, np.float32(1e-5))))
        normal = self("Cast", self("Mul", wide, factor), to=helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))
        return self("Mul", self.noise(WIDTH, scale=0.2, mean=1), normal)

    def model(self):
        graph = helper.make_graph(self.nodes, "test", self.inputs, self.outputs, self.constants)
        imports = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=9)


def rotated(add, x, cosines, sines):
    first, second = (add("Slice", x, [start], [start + DEPTH // 2], [-1]) for start in (0, DEPTH // 2))
    return add("Add", add("Mul", x, cosines), add("Mul", add("Concat", add("Neg", second), first, axis=-1), sines))


def llama(layers=2, grouped=False, interleaved=0, dtype=np.float32):
    """A model like Llama: spelled out as PyTorch exports it, or else with ONNX Runtime's GroupQueryAttention."""
    add = Builder(dtype=dtype)
    ids, mask = (
        add.input("input_ids", ["batch", "new"], np.int64),
        add.input("attention_mask", ["batch", "all"], np.int64),
    )
    angles = np.arange(LONGEST)[:, None] / 1e4 ** np.linspace(0, 1, DEPTH // 2, endpoint=False)
    tables = [add.constant(function(angles).astype(dtype)) for function in (np.cos, np.sin)]
    total = add("Gather", add("Shape", mask), np.int64(1))
    if grouped:
        counts = add("ReduceSum", add("Cast", mask, to=TensorProto.INT32), [1], keepdims=0)
        lengths = add("Sub", counts, np.int32(1)), add("Cast", total, to=TensorProto.INT32)
    else:
        positions = add.input("position_ids", ["batch", "new"], np.int64)
        rows = [add("Gather", table, positions) for table in tables]
        factors = [add("Unsqueeze", add("Concat", row, row, axis=-1), [1]) for row in rows]
        places = add("Range", np.int64(0), total, np.int64(1))
        earlier = add("LessOrEqual", places, add("Unsqueeze", positions, [1, 3]))
        bias = add("Where", add("And", earlier, add("Unsqueeze", add("Greater", mask, np.int64(0)), [1, 2])), 0.0, -1e4)

    def repeated(heads):
        copies = add("Expand", add("Unsqueeze", heads, [2]), [1, 1, HEADS // GROUPS, 1, 1])
        return add("Reshape", copies, [0, HEADS, -1, DEPTH])

    x = add("Gather", add.noise(WORDS, WIDTH), ids)
    for layer in range(layers):
        past = [add.input(f"past_key_values.{layer}.{x}", ["batch", GROUPS, "past", DEPTH]) for x in ("key", "value")]
        normal = add.rms_norm(x)
        projected = [add.dense(normal, WIDTH, count * DEPTH) for count in (HEADS, GROUPS, GROUPS)]
        if grouped:
            options = {"num_heads": HEADS, "kv_num_heads": GROUPS, "do_rotary": 1, "rotary_interleaved": interleaved}
            operands = *projected, *past, *lengths, *tables
            mixed, *present = add("GroupQueryAttention", *operands, outputs=3, domain="com.microsoft", **options)
        else:
            queries, keys, values = map(add.heads, projected, (HEADS, GROUPS, GROUPS))
            present = (
                add("Concat", past[0], rotated(add, keys, *factors), axis=2),
                add("Concat", past[1], values, axis=2),
            )
            mixed = add.attention(rotated(add, queries, *factors), *map(repeated, present), bias)
        x = add("Add", x, add.dense(mixed, WIDTH, WIDTH))
        normal = add.rms_norm(x)
        gate, up = (add.dense(normal, WIDTH, 2 * WIDTH) for _ in range(2))
        x = add("Add", x, add.dense(add("Mul", add("Mul", gate, add("Sigmoid", gate)), up), 2 * WIDTH, WIDTH))
        for part, value in zip(("key", "value"), present, strict=True):
            add.output(f"present.{layer}.{part}", value)
    add.output("logits", add.dense(add.rms_norm(x), WIDTH, WORDS))
    add.outputs.insert(0, add.outputs.pop())
    return add.model()


def caches_of(proto):
    """The name of each present, and that of its past."""
    names = [x.name for x in proto.graph.output if x.name.startswith("present")]
    return {name: name.replace("present", "past_key_values") for name in names}


def empty_past(proto, batch=1, length=0):
    dtype = helper.tensor_dtype_to_np_dtype(proto.graph.output[0].type.tensor_type.elem_type)
    random = np.random.default_rng(length)
    return {x: random.normal(size=(batch, GROUPS, length, DEPTH)).astype(dtype) for x in caches_of(proto).values()}


def step_feed(proto, ids, past):
    """The feed for the next tokens of each sequence."""
    ids, seen = np.atleast_2d(ids), next(iter(past.values())).shape[2]
    total = seen + ids.shape[1]
    feed = {"input_ids": ids, "attention_mask": np.ones((len(ids), total), np.int64), **past}
    feed["position_ids"] = np.tile(np.arange(seen, total), (len(ids), 1))
    return {x.name: feed[x.name] for x in proto.graph.input}


def listener():
    """An encoder and a decoder like Whisper's, whose first step and later steps are the branches of an If."""
    encoder = Builder()
    features = encoder("Transpose", encoder.input("input_features", ["batch", 80, 3000]), perm=[0, 2, 1])
    frames = encoder("ReduceMax", encoder("Reshape", features, [0, 30, 100, 80]), axes=[2], keepdims=0)
    encoder.output("last_hidden_state", encoder.dense(frames, 80, WIDTH))

    add, branches = Builder(seed=1), {}
    names = [f"0.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    ids, audio = add.input("input_ids", ["batch", "new"], np.int64), add.input("encoder_hidden_states", [1, 30, WIDTH])
    past = [add.input(f"past_key_values.{name}", ["batch", HEADS, name, DEPTH]) for name in names]
    table, weights = add.noise(WORDS, WIDTH), [add.noise(WIDTH, WIDTH, scale=0.3) for _ in range(6)]
    head = add.noise(WIDTH, WORDS)
    for branch, is_later in (("else_branch", False), ("then_branch", True)):
        x = add("Gather", table, ids)
        said = [add.heads(add("MatMul", x, own), HEADS) for own in weights[:2]]
        if is_later:
            said, heard = [add("Concat", *pair, axis=2) for pair in zip(past[:2], said, strict=True)], past[2:]
            given = [add("Identity", np.zeros((0, HEADS, 1, DEPTH), np.float32)) for _ in heard]
        else:
            given = heard = [add.heads(add("MatMul", audio, own), HEADS) for own in weights[2:4]]
        for own, cache in zip(weights[4:], (said, heard), strict=True):  # with one layer, the last token needs no mask
            x = add("Add", x, add.attention(add.heads(add("MatMul", x, own), HEADS), *cache))
        results = [
            helper.make_tensor_value_info(y, TensorProto.FLOAT, None) for y in (add("MatMul", x, head), *said, *given)
        ]
        branches[branch], add.nodes = helper.make_graph(add.nodes, branch, [], results), []
    results = add("If", add.input("use_cache_branch", [1], np.bool_), outputs=5, **branches)
    for name, result in zip(["logits", *(f"present.{name}" for name in names)], results, strict=True):
        add.output(name, result)
    return encoder.model(), add.model()
