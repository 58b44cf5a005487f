"""Renders the self-contained HTML pages."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined

from monitor.model import words
from monitor.model.documents import writing


def render(template: str, **context: object) -> str:
    """`report/report.html` is `report.html` in the `templates` folder of `monitor.report`."""
    packages = {"report", template.partition("/")[0]}
    environment = Environment(
        loader=PrefixLoader({name: PackageLoader(f"monitor.{name}") for name in packages}),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": words.number, "duration": words.duration}
    return environment.get_template(template).render(context)


def write_page(path: Path, page: str) -> None:
    with writing(path):
        path.write_text(page, encoding="utf-8")
