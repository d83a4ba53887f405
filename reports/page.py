"""The report: one HTML file that needs nothing beside it."""

import base64
import dataclasses
from collections.abc import Mapping
from pathlib import Path

import jinja2

from ..core.files import write_atomically
from .scores import Score


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    summary: str
    scores: Mapping[str, Score]
    video_mp4: bytes
    curves_svg: bytes
    scenes_png: bytes
    settings: str


def write_report(path: Path, report: Report) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", ""), autoescape=True
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.filters["percent"] = "{:.1%}".format
    write_atomically(path, templates.get_template("report.html").render(vars(report)).encode())
