"""Self-contained HTML pages. Every value is escaped."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from tfsumm import files
from tfsumm.evaluation import tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    plot: str = ""  # a base64 SVG

    def as_markdown(self) -> str:
        return f"## {self.title}\n\n{self.note}\n\n{tables.table(self.header, self.rows)}\n"


def write_page(path: Path, template: str, allowed: int = files.EVERYONE, **values: Any) -> None:
    loader = jinja2.PackageLoader("tfsumm.evaluation")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    files.write_text(path, environment.get_template(template).render(**values), allowed)
    log.info("Wrote %s", path)
