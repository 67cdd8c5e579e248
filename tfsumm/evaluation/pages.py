"""Renders self-contained HTML pages. Every value is escaped."""

import logging
from pathlib import Path
from typing import Any

from tfsumm import files

log = logging.getLogger(__name__)


def write_page(path: Path, template: str, allowed: int = files.EVERYONE, **values: Any) -> None:
    import jinja2

    loader = jinja2.PackageLoader("tfsumm.evaluation")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    files.write_text(path, environment.get_template(template).render(**values), allowed)
    log.info("Wrote %s", path)
