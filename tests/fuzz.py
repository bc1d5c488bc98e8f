"""Fuzzes an importer with atheris: `python -m tests.fuzz tflite|onnx [--seconds N] [--folder DIR] [FILE...]`.

It starts from small models of every operator, and stops at the first input that neither loads nor raises an
armnn_cl.Error. That input is left in the folder; give it as FILE to run it again.
"""

import argparse
import importlib
import random
import sys
import tempfile
from pathlib import Path

import atheris


def write_seeds(kind, corpus):
    """Of ONNX's thousands, a few for each operator: every seed is run before the first mutation."""
    from tests.helpers.mutations import small_models

    seeds = {}
    for name, contents in small_models(kind):
        seeds[(*name.split("_")[:2], len(name) % 2) if kind == "onnx" else name] = contents
    for number, contents in enumerate(seeds.values()):
        (corpus / str(number)).write_bytes(contents)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["tflite", "onnx"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--folder", type=Path, help="keeps the corpus between runs")
    options = parser.parse_args()
    kind, folder = options.kind, options.folder or Path(tempfile.mkdtemp(prefix="fuzz-"))
    with atheris.instrument_imports(include=["armnn_cl"], enable_loader_override=False):
        importlib.import_module(f"armnn_cl.importers.{kind}.model")
    from tests import damage
    from tests.helpers import mutations

    corpus = folder / kind
    if not (options.files or corpus.exists()):
        corpus.mkdir(parents=True)
        write_seeds(kind, corpus)

    def mutate(contents, most, seed):
        """Changed bytes mostly end in the reader, so half of the time a field is changed instead."""
        rng = random.Random(seed)
        if rng.random() < 0.5:
            try:
                return mutations.with_other_fields(kind, contents, rng)[:most]
            except Exception:  # the input is too damaged to have fields
                pass
        return atheris.Mutate(contents, most)

    def one_input(contents):
        damage.load(contents[:4] + b"TFL3" + contents[8:] if kind == "tflite" else contents, kernels=False)

    # The clock is the wall's, and instrumented code is slow.
    flags = {"max_total_time": options.seconds, "timeout": 120, "rss_limit_mb": damage.BYTES >> 20, "max_len": 16384}
    flags |= {"artifact_prefix": f"{folder}/", "print_final_stats": 1}
    words = [f"-{name}={value}" for name, value in flags.items()]
    atheris.Setup([sys.argv[0], *words, *(options.files or [str(corpus)])], one_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
