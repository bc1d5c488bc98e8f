"""One self-contained HTML page of a report, with a profile and a verification where there are any."""

import base64
import dataclasses
import hashlib
import html
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from armnn_cl.cli import wording
from armnn_cl.cli.page import charts
from armnn_cl.cli.page.layout import lay_out
from armnn_cl.cli.page.rows import Data, columns_of, rows_of
from armnn_cl.errors import printable
from armnn_cl.placement.report import Report
from armnn_cl.writing import Writer


def write_page(
    path: str | os.PathLike[str],
    report: Report,
    *,
    profile: Any = None,
    verification: Any = None,
    sources: Mapping[str, str] | None = None,
    title: str | None = None,
    steps: Sequence[Data] = (),
    others: Sequence[Report] = (),
) -> None:
    """Write the page. `profile` and `verification` are those results, or their JSON; `sources` is {kernel: text}.

    Without either, `steps` says which `layers` share which `kernel`. `others` are the reports for further targets.
    """
    from mako.template import Template

    profile, verification = _plain(profile), _plain(verification)
    rows, row_of_layer = rows_of(report, profile.get("steps", steps), verification.get("steps", ()))
    style, script = _read("page.css"), _read("page.js")
    template = Template(
        _read("page.mako"), strict_undefined=True, default_filters=["text"], imports=[f"from {__name__} import text"]
    )
    page = template.render(
        title=title or "armnn-cl",
        command="verify" if verification else "profile" if profile else "check",
        report=report,
        others=others,
        profile=profile,
        verification=verification,
        sources=dict(sources or {}),
        rows=rows,
        row_of_layer=row_of_layer,
        columns=columns_of(rows),
        graph=lay_out(report.layers),
        timeline=charts.timeline(rows, profile.get("copies", ())),
        roofline=charts.roofline(rows, profile.get("peaks", {}), profile.get("peak_gbps")),
        wording=wording,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    Writer().write(path, page.encode())


def text(value: object) -> str:
    """The filter of every value in the template."""
    return html.escape(printable(f"{value:.6g}" if isinstance(value, float) else str(value)))


def _plain(result: Any) -> Data:
    return dataclasses.asdict(result) if result is not None and not isinstance(result, Mapping) else result or {}


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _digest(content: str) -> str:
    """Lets a content security policy allow this text and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
