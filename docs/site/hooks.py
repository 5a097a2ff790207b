"""Makes the manual's menu from index.md, and the API reference from the package as it runs."""

import inspect
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType, ModuleType

import griffe
from mkdocs.structure.files import File
from names import modules

MODULES = dict(modules())


@cache
def homes():
    """By id, the one path under which each function and class is described."""
    paths = defaultdict(list)
    for path, names in MODULES.items():
        for name, thing in names.items():
            is_visitor = not f"{getattr(thing, '__module__', '')}.".startswith(f"{path}.")
            is_alias = name != getattr(thing, "__name__", name)
            paths[id(thing)].append((is_visitor, path.count("."), is_alias, f"{path}.{name}"))
    return {key: min(choices)[-1] for key, choices in paths.items()}


def described(name, thing):
    """`thing` as mkdocstrings knows it."""
    docstring = griffe.Docstring(inspect.getdoc(thing) or "")
    if isinstance(thing, property | cached_property):
        return griffe.Attribute(name, docstring=docstring)
    try:
        given = inspect.signature(thing).parameters.values()
    except ValueError:  # One of Python's own exceptions.
        given = []
    parameters = griffe.Parameters(*map(parameter, given))
    if not inspect.isclass(thing):
        return griffe.Function(name, parameters=parameters, docstring=docstring)
    bases = [base for base in thing.__mro__[1:] if id(base) in homes()]
    cls = griffe.Class(name, docstring=docstring, bases=[x.__name__ for x in bases[:1]])
    cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
    for key, member in inspect.getmembers(thing):
        function = getattr(member, "__func__", member)
        if key[0] == "_" or not isinstance(function, FunctionType | property | cached_property):
            continue
        inherited = [getattr(base, key) for base in bases if hasattr(base, key)]
        # An override is worth a place if it has something of its own to say.
        if not inherited or member.__doc__ not in [None, *[x.__doc__ for x in inherited]]:
            cls.set_member(key, described(key, member))
    return cls


def parameter(given):
    """One of `inspect`'s parameters as one of griffe's."""
    kind = griffe.ParameterKind(given.kind.description)
    default = getattr(given.default, "__name__", None) or repr(given.default)
    if given.default is given.empty or default.startswith("<"):
        default = None if given.default is given.empty else "..."
    return griffe.Parameter(given.name, kind=kind, default=default)


class FromRuntime(griffe.Extension):
    """Replaces what griffe read in the source, which misses lazy names and those of factories."""

    def on_package(self, *, pkg, **kwargs):
        pkg.members.clear()
        for path, names in MODULES.items():
            module = pkg.modules_collection[path]
            module.exports = None
            for name, thing in names.items():
                if f"{path}.{name}" in MODULES:
                    module.set_member(name, griffe.Module(name, filepath=pkg.filepath))
                elif homes()[id(thing)] == f"{path}.{name}" and not isinstance(thing, ModuleType):
                    module.set_member(name, described(name, thing))


def page_of(path):
    """The reference has a page for each of Keras's modules, and for each of `tf`'s."""
    return ".".join(path.split(".")[: 3 if path.startswith("kerasish.tf.") else 2])


def section(path):
    """The Markdown for one module."""
    names = {name: x for name, x in MODULES[path].items() if not isinstance(x, ModuleType)}
    own = [name for name, x in names.items() if homes()[id(x)] == f"{path}.{name}"]
    links = [f"[`{name}`][{homes()[id(x)]}]" for name, x in names.items() if name not in own]
    lines = [f"{'#' if path == page_of(path) else '##'} `{path}`"]
    if links:
        lines.append(f"These are described under another name: {', '.join(links)}.")
    return "\n\n".join([*lines, *[f"::: {path}.{name}" for name in own], ""])


@cache
def reference():
    """The text of each page, by its module's path."""
    pages = defaultdict(str)
    for path, names in MODULES.items():
        if names:
            pages[page_of(path)] += section(path)
    return pages


def on_config(config):
    """The menu is index.md's headings and the first link in each row of their tables."""
    index = (Path(config.docs_dir) / "index.md").read_text(encoding="utf-8")
    config.nav = [{"Contents": "index.md"}]
    for title, text in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", index, re.MULTILINE):
        if rows := re.findall(r"^\| \[(.*?)\]\((.*?)\)", text, re.MULTILINE):
            config.nav.append({title: [{name: page} for name, page in rows]})
    entries = [{path.removeprefix("kerasish."): f"reference/{path}.md"} for path in reference()]
    config.nav.append({"API reference": entries})


def on_files(files, config):
    """Adds the reference's pages."""
    for path, text in reference().items():
        files.append(File.generated(config, f"reference/{path}.md", content=text))
