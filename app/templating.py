"""Jinja, set up once for pages and reports."""

from typing import Any

import jinja2

from app.inference.assessment import percent
from app.resources import resource_folder

environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(resource_folder("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)


environment.filters["percent"] = percent
environment.globals["zip"] = zip


def render(template: str, **values: Any) -> str:
    return environment.get_template(template).render(values)
