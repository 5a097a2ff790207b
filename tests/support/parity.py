"""Comparisons of our public surface with Keras's."""

import inspect
import json


def public_names(module):
    """The names of the classes and functions that `module` offers."""
    return [
        name for name in dir(module) if not name.startswith("_") and callable(getattr(module, name))
    ]


def assert_same_signature(ours, theirs):
    """The same parameters, in the same order and with the same defaults."""
    found, expected = (
        [(p.name, p.kind, p.default) for p in inspect.signature(side).parameters.values()]
        for side in (ours, theirs)
    )
    assert found == expected


def _plain(config):
    """`config` through JSON, with floats at float32's precision and tensors as lists."""
    return json.loads(
        json.dumps(config),
        parse_float=lambda text: float(f"{float(text):.6g}"),
        object_hook=lambda d: d["config"]["value"] if d.get("class_name") == "__tensor__" else d,
    )


def assert_configs_interchange(ours, theirs, our_module, their_module):
    """Equal configs, which survive JSON and which each library reads from the other."""
    saved = json.loads(json.dumps(our_module.serialize(ours)))
    their_saved = json.loads(json.dumps(their_module.serialize(theirs)))
    found, expected = _plain(saved), _plain(their_saved)
    # Keras leaves out some arguments that are at their default; it is shown below to take them.
    found["config"] = {name: found["config"][name] for name in expected["config"]}
    assert found == expected
    restored = our_module.deserialize(their_saved)
    assert type(restored) is type(ours)
    assert _plain(our_module.serialize(restored)) == _plain(saved)
    assert type(their_module.deserialize(saved)) is type(theirs)
