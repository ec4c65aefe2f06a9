"""Refuse an option that takes one value and is given twice, of which Click keeps the last."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand


class EachOptionOnce(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise typer.BadParameter("it takes one value, and was given more.", ctx, option)
        return super().parse_args(ctx, args)
