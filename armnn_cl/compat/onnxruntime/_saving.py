"""Writes the file that `optimized_model_filepath` names, which programs go on to load."""

import warnings
from pathlib import Path
from typing import Any

from armnn_cl.compat.onnxruntime._options import config_entry
from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.model_file import ModelFile
from armnn_cl.writing import Writer

_ENTRY = "session.optimized_model_external_initializers_"


def save_model(file: ModelFile, options: Any) -> None:
    """Write the model with what the options change in it, but not optimized. A failure is only a warning."""
    from armnn_cl.importers.onnx.editing import split_model, whole_model

    path, writer = Path(options.optimized_model_filepath), Writer(file.files(), models=True)
    try:
        if config_entry(options, "session.save_model_format", path.suffix[1:]).upper() == "ORT":
            raise UnsupportedError("the ORT format is ONNX Runtime's own")
        if location := config_entry(options, _ENTRY + "file_name"):
            writer.check(path, path.parent / location)
            contents, data = split_model(
                file, location, int(config_entry(options, _ENTRY + "min_size_in_bytes", "1024"))
            )
            writer.write(path.parent / location, data)
        else:
            contents = whole_model(file)
        writer.write(path, contents)
    except (InputError, UnsupportedError) as error:
        warnings.warn(f"optimized_model_filepath has no effect: {error}", stacklevel=3)
