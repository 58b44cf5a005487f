"""Writes the reference in docs/configuration.md from the config's schema."""

import ast
import json
from inspect import getsource
from itertools import pairwise

import msgspec
from msgspec import inspect

from monitor.model.config import Config
from tests.needs import ROOT

PAGE = ROOT / "docs" / "configuration.md"
MARK = "<!-- `python -m tests.config_reference` writes the rest from monitor/model/config.py. -->\n"


def descriptions(table):
    """Python keeps no docstring of a field, so they are read from the source."""
    [definition] = ast.parse(getsource(table)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def given(kind):
    """The type of a key that is given, since TOML has no null."""
    return kind.types[0] if isinstance(kind, inspect.UnionType) else kind


def values(kind):
    match kind:
        case inspect.BoolType():
            return "`true`, `false`"
        case inspect.EnumType():
            return ", ".join(f"`{choice.value}`" for choice in kind.cls)
        case inspect.IntType(le=None):
            return "a whole number"
        case inspect.IntType() | inspect.FloatType():
            least = f"{kind.ge:,}" if kind.gt is None else f"over {kind.gt:,}"
            return f"{least} to {kind.le:,.10g}"
        case inspect.StrType():
            return "text"
        case inspect.VarTupleType():
            most = f" of up to {kind.max_length}" if kind.max_length else ""
            return f"a list{most}: {values(kind.item_type)}"
        case inspect.DictType():
            return f"a table: {values(kind.value_type)}"
    raise TypeError(kind)


def default(field):
    if field.required:
        return "required"
    if field.default in (None, (), msgspec.NODEFAULT):
        return ""
    return f"`{json.dumps(field.default)}`"


def rows(table, prefix=""):
    described = descriptions(table.cls)
    for field in table.fields:
        key, kind = prefix + field.encode_name, given(field.type)
        if isinstance(kind, inspect.StructType):
            yield from rows(kind, f"{key}.")
        else:
            yield f"| `{key}` | {default(field)} | {values(kind)} | {described[field.name]} |"


def tables(parent, prefix=""):
    """Each table's header and type. One that holds only tables has no header of its own."""
    for field in parent.fields:
        name, kind = prefix + field.encode_name, given(field.type)
        if isinstance(kind, inspect.VarTupleType):
            yield f"`[[{name}]]`", kind.item_type
        elif all(isinstance(given(each.type), inspect.StructType) for each in kind.fields):
            yield from tables(kind, f"{name}.")
        else:
            yield f"`[{name}]`", kind


def reference():
    alike = {}
    for header, table in tables(inspect.type_info(Config)):
        alike.setdefault(table.cls, (table, []))[1].append(header)
    lines = []
    for table, headers in alike.values():
        lines += ["", f"### {', '.join(headers)}", "", " ".join(table.cls.__doc__.split()), ""]
        lines += ["| Key | Default | Values | Meaning |", "|---|---|---|---|", *rows(table)]
    return "\n".join(lines) + "\n"


def page():
    return PAGE.read_text().partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(page())
