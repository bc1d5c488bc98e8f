"""Continue a text with a language model, whose cache stays on the GPU.

python generate.py model.onnx tokenizer.json "The capital of France is"

The model takes `past_key_values.*` and gives `present.*`, as those from Optimum and onnxruntime-genai do.
It needs `pip install 'tokenizers<1'`.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import armnn_cl


def likeliest_tokens(executor: armnn_cl.Executor, prompt: list[int]) -> Iterator[int]:
    """Yield one token after another. The first run reads the whole prompt, and each later one a single token."""
    cache = {name.replace("present", "past_key_values"): name for name in executor.outputs if "present" in name}
    infos = {name: executor.inputs[name] for name in cache}
    past = {name: np.zeros((1, info.shape[1], 0, info.shape[3]), info.dtype) for name, info in infos.items()}
    new, seen = prompt, 0
    while True:
        total = seen + len(new)
        feed = {"input_ids": [new], "attention_mask": [[1] * total], "position_ids": [range(seen, total)]}
        feed = {name: np.array(x, executor.inputs[name].dtype) for name, x in feed.items() if name in executor.inputs}
        outputs = executor.run(feed | past, keep=cache.values())  # only the logits come back to the host
        past = {name: outputs[present] for name, present in cache.items()}
        new, seen = [int(outputs["logits"][0, -1].argmax())], total
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=64, help="the most that it adds (64)")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    arguments = parser.parse_args()

    tokenizer, stream = Tokenizer.from_file(arguments.tokenizer), DecodeStream(skip_special_tokens=True)
    ends = {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    if not (prompt := tokenizer.encode(arguments.prompt).ids):
        parser.error("the prompt is empty")
    with armnn_cl.Executor(arguments.model, precision=arguments.precision) as executor:
        for token in islice(likeliest_tokens(executor, prompt), arguments.tokens):
            if token in ends:
                break
            print(stream.step(tokenizer, token) or "", end="", flush=True)  # a character may take several tokens
    print()


if __name__ == "__main__":
    main()
