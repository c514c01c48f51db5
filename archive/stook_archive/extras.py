"""What to say when an optional part is not installed."""


def needs_extra(feature: str, extra: str) -> str:
    """Names the extra's own packages: on PyPI, the name `stook` could be a stranger's."""
    import shlex
    from importlib.metadata import requires

    listed = (line.partition(";") for line in requires("stook") or ())
    packages = [package.strip() for package, _, marker in listed if extra in shlex.split(marker)]
    return f"{feature} needs the `{extra}` extra: pip install {shlex.join(packages)}"
