"""The stages between a module as written and one that is ready to run."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tvmscript import nodes as ir
from tvmscript.backend.passes import finalize
from tvmscript.backend.relax.dataflow import lower_dataflow
from tvmscript.backend.relax.dispatch import dispatch
from tvmscript.backend.relax.legalize import legalize
from tvmscript.limits import deep_work

Stage = Callable[[ir.IRModule], ir.IRModule]
STAGES: Mapping[str, Stage] = {stage.__name__: stage for stage in (dispatch, legalize, lower_dataflow, finalize)}


class Pipeline(dict[str, Stage]):
    """Stages by name, in the order in which they run. Assign to a name to replace its stage."""

    def __init__(self, stages: Mapping[str, Stage] = STAGES) -> None:
        super().__init__(stages)

    def insert(self, stage: Stage, *, before: str, name: str | None = None) -> None:
        """Add a stage ahead of the one called `before`. It goes by `name`, or else by its function's."""
        stages, position = list(self.items()), self._position(before)
        name = name or getattr(stage, "__name__", type(stage).__name__)
        if name in self:
            raise ValueError(f"the pipeline already has a stage called {name!r}; give this one another name")
        stages.insert(position, (name, stage))
        self.clear()
        self.update(stages)

    def __call__(self, module: ir.IRModule, until: str | None = None) -> ir.IRModule:
        """`module` after all the stages, or after the one called `until`."""
        for name, stage in list(self.items())[: None if until is None else self._position(until) + 1]:
            with deep_work:
                module = stage(module)
            if not isinstance(module, ir.IRModule):
                raise TypeError(f"the stage {name!r} returned {type(module).__name__}, not an IRModule")
        return module

    def _position(self, name: str) -> int:
        if name not in self:
            raise ValueError(f"no stage is called {name!r}; the stages are: {', '.join(self)}")
        return list(self).index(name)
