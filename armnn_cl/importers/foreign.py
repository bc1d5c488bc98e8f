"""Recognizes files that are often taken for a model, and says what to use instead."""

import mmap
import re
from pathlib import PurePath

from armnn_cl.errors import ModelError

_SOURCE = "use the .tflite or .onnx file that it was made from"
_ORT = f"is in ONNX Runtime's own .ort format; {_SOURCE}"
_ARMNN = f"is a serialized Arm NN network (.armnn); {_SOURCE}"
_RKNN = f"is an .rknn model, compiled for Rockchip's NPU; {_SOURCE}"
_TASK = "is a MediaPipe .task bundle, which is a zip archive; unzip it, and use a .tflite file from it"
_PYTORCH = "is a PyTorch file; export the model to ONNX with torch.onnx.export, and use that file"
_POINTER = "is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`, or download the raw file"

# What each kind of file starts with.
_STARTS = {
    rb"version https://(git-lfs|hawser)\.github\.com/spec/": _POINTER,
    rb".{4}ORTM": _ORT,
    rb".{4}ARMN": _ARMNN,
    rb"RKNN": _RKNN,
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19": _PYTORCH,  # before PyTorch 1.6
}
_ZIP = rb"\0{0,3}PK\x03\x04"  # MediaPipe pads the start, to align the members
_MEMBERS = {
    rb"/(data\.pkl|constants\.pkl|archive_format|serialized_exported_program\.json)": _PYTORCH,
    rb"(?i)\.tflite|TF_LITE_": _TASK,
}
_DIRECTORY_BYTES = 2**20  # an archive lists its members at its end
_SUFFIXES = {".ort": _ORT, ".armnn": _ARMNN, ".rknn": _RKNN, ".task": _TASK} | dict.fromkeys(
    (".pt", ".pth", ".pt2", ".ptl"), _PYTORCH
)


def refuse_by_content(contents: bytes | mmap.mmap, label: str) -> None:
    """Raise a ModelError if the bytes are those of a known other kind of file."""
    for start, about in _STARTS.items():
        if re.match(start, contents, re.DOTALL):
            raise ModelError(f"{label} {about}")
    for member, about in _MEMBERS.items() if re.match(_ZIP, contents) else ():
        if re.search(member, contents[-_DIRECTORY_BYTES:]):
            raise ModelError(f"{label} {about}")


def refuse_by_name(path: PurePath | None, label: str) -> None:
    """Raise a ModelError if a file that could not be read as a model has the suffix of a known other kind."""
    if path and (about := _SUFFIXES.get(path.suffix.lower())):
        raise ModelError(f"{label} is not a TFLite model or an ONNX model. By its name, it {about}") from None
