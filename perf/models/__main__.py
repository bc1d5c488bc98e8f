"""Builds models into ~/.cache/armnn-cl-models: `python -m perf.models FILE...`.

It downloads the weights, and needs the `test` extra, huggingface_hub and safetensors. DINOv2, SmolLM2 and Whisper also
need torch, transformers and onnxscript; the 4-bit files need onnx_ir, and minilm_O3.onnx needs sympy.

  mobilenet_v2_f32.tflite, .onnx       mobilenet_v2_224_u8.tflite, which you copy into that folder, dequantized
  resnet18.onnx, resnet50.onnx         timm's a1_in1k weights
  dinov2_small.onnx                    facebook/dinov2-small
  ppocr_det.onnx, ppocr_rec.onnx       PP-OCRv6 small, as RapidOCR 3.10 ships them
  minilm_f32.onnx, minilm_dynq.onnx    Xenova/all-MiniLM-L6-v2, as published
  minilm_O3, _q4, _fp16.onnx           the first through ONNX Runtime's optimizer, in 4 bits, and in halves
  smollm2.onnx, smollm2_q4.onnx        HuggingFaceTB/SmolLM2-135M-Instruct, with its cache as inputs and outputs
  whisper_encoder.onnx, _decoder.onnx  openai/whisper-tiny; the decoder's first and later steps are branches of an If
  piper.onnx, piper.onnx.json          the voice en_US-ljspeech-medium of rhasspy/piper-voices
  kokoro.onnx, kokoro_quantized.onnx   onnx-community/Kokoro-82M-v1.0-ONNX
"""

import argparse
import logging

from perf.models import RECIPES, built, sequences, vision  # noqa: F401 (they add the recipes)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("files", nargs="+", choices=RECIPES, metavar="FILE")
logging.disable(logging.WARNING)  # the quantizer names every node
for name in parser.parse_args().files:
    print(built(name))
