"""`dir`, `help` and an editor find every public name, in spite of lazy loading."""

import pydoc
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import ModuleType

import jedi
import pytest

import kerasish
from docs.site.names import modules
from tests.compatibility import PRESENT, ours, public_names, status

MODULES = dict(modules())


def test_the_reference_and_dir_have_all_of_keras_that_we_have():
    wanted = defaultdict(set)
    for path, _ in public_names():
        module, _, name = path.rpartition(".")
        if name != "__version__" and status(path) == PRESENT:
            wanted[module].add(name)
    for path, names in wanted.items():
        assert names <= set(dir(ours(path))), path
        assert names <= set(MODULES[path.replace("keras", "kerasish", 1)]), path


def test_every_name_has_a_docstring():
    assert not [
        f"{path}.{name}"
        for path, names in MODULES.items()
        for name, thing in names.items()
        if thing.__doc__ in (None, "", partial.__doc__)
    ]


@pytest.mark.parametrize("path", ["activations", "losses", "ops", "ops.nn", "tf", "utils"])
def test_help_on_a_module_lists_its_functions(path):
    text = pydoc.render_doc(ours(f"keras.{path}"), renderer=pydoc.plaintext)
    for name, thing in MODULES[f"kerasish.{path}"].items():
        assert isinstance(thing, ModuleType) or f" {name}" in text, name


def test_an_editor_completes_every_name(monkeypatch, tmp_path):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    project = jedi.Project(Path(kerasish.__file__).parents[1])
    source = "\n".join(["import kerasish", *[f"{path}.x" for path in MODULES]])
    script = jedi.Script(source, project=project, environment=jedi.InterpreterEnvironment())
    for line, (path, names) in enumerate(MODULES.items(), 2):
        assert set(names) <= {x.name for x in script.complete(line, len(path) + 1)}, path
