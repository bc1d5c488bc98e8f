"""Installs the fronts in each Python that starts under `armnn-cl exec`, which puts this folder on PYTHONPATH.

That Python may be of any version and may lack armnn_cl, and its program may not want numpy imported yet.
"""

import sys


def _start() -> None:
    import importlib
    from importlib.util import find_spec, module_from_spec, spec_from_file_location
    from pathlib import Path

    folder = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != folder]
    if sys.version_info[:2] >= (3, 8):  # noqa: UP036
        spec = spec_from_file_location("_armnn_cl_names", str(folder.parent / "_names.py"))
        assert spec and spec.loader
        names = module_from_spec(spec)
        spec.loader.exec_module(names)
        names.install()
    ours = sys.modules.pop(__name__)
    try:
        if find_spec(__name__):  # the user's or the system's, which this one has hidden
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
