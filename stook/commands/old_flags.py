"""Flags as Social Feed Manager's commands take them."""

import click


class OldFlagsCommand(click.Command):
    """Its flags may have a value, as Social Feed Manager's do: `--debug=yes`, `--debug=`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (param for param in self.params if isinstance(param, click.Option))
        flags = {name for option in options if option.is_flag for name in option.opts}
        plain = []
        for arg in args:
            name, equals, value = arg.partition("=")
            if not equals or name.replace("_", "-") not in flags:
                plain.append(arg)
            elif value.lower() in ("yes", "true", "t", "1"):
                plain.append(name)
        return super().parse_args(ctx, plain)
