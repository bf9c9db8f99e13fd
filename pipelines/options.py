"""Beam's options, without the time that Beam spends on them."""

from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions


class Options(PipelineOptions):
    """Beam asks for several views for each transform of a graph, and would parse the flags again for each."""

    def view_as(self, cls: Any) -> Any:
        # A view shares its values with these options, so one of each kind will do.
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]
