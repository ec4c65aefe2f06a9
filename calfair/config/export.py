"""Where a monitor keeps its tidy tables current."""

from calfair.config.base import Section


class ExportSettings(Section):
    pass
