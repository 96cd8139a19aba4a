"""Bit-exact models of quantised inference runtimes, to explore, teach and debug with."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so `acl-explore --help` is quick.
_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__:
        globals()[name] = _import_attribute(name)
        return globals()[name]
    from acl_explore.core.suggestions import format_suggestion

    suggestion = format_suggestion(name, __all__)
    raise AttributeError(f"module 'acl_explore' has no attribute {name!r}.{suggestion}")
