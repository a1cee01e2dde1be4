"""The methods of `pygraph` that lead from a description to built plans."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence

from ._compiled_module import (
    Graph,
    Handle,
    behavior_note,
    build_plan_policy,
    heur_mode,
    knob,
    knob_type,
    numerical_note,
)


class Building:
    _graph: Graph
    _handle: Handle
    _build_lock: threading.Lock
    _is_deviceless = False
    _modifier_error: BaseException | None = None  # the library turns it into a message; the caller wants it whole

    def validate(self) -> None:
        """Check the graph, and fill in the types, dims and strides that its tensors lack."""
        self._graph.validate()

    def build_operation_graph(self) -> None:
        """Validate, run the score modifiers, and give each tensor a uid. Earlier plans are dropped."""
        self._modifier_error = None
        try:
            self._graph.build_operation_graph(None if self._is_deviceless else self._handle)
        except Exception as error:
            raise (self._modifier_error or error) from None

    def create_execution_plans(self, modes: Sequence[heur_mode]) -> None:
        """List each mode's plans, best first: A by estimate, B by timing, FALLBACK least fused, OPENSOURCE our own."""
        self._graph.create_execution_plans(modes)

    def check_support(self) -> None:
        """Raise `cudnnGraphNotSupportedError` unless some plan passes the filters."""
        self._graph.check_support()

    def build_plans(self, policy: build_plan_policy = build_plan_policy.HEURISTICS_CHOICE) -> None:
        """Compile the first plan that passes the filters, unless one is selected; or all that do. Select the first."""
        self._graph.build_plans(policy)

    def build_plan_at_index(self, index: int) -> None:
        """Compile a plan and select it."""
        self._graph.build_plan_at_index(index)

    def build(self, modes: Sequence[heur_mode] | None = None) -> None:
        """Take every step up to `build_plans`. With no modes, stop after `build_operation_graph`."""
        self.build_operation_graph()
        if modes is not None:
            self.create_execution_plans(modes)
            self.check_support()
            self.build_plans()

    def key(self) -> int:
        """A hash of the description. With dynamic shapes it leaves out the tensors' dims and strides."""
        return self._graph.key()

    def explain(self, index: int | None = None) -> str:
        """Each kernel of a plan, by default the selected one: its nodes, engine and time, and why others declined."""
        with self._build_lock:
            self._plan_if_needed()
        return self._graph.explain() if index is None else self._graph.explain_plan_at_index(index)

    def get_execution_plan_count(self) -> int:
        """The number of plans listed, built or not, barred or not."""
        return self._graph.get_execution_plan_count()

    def get_plan_name_at_index(self, index: int) -> str:
        """A plan's name, which lists its engines."""
        return self._graph.get_plan_name_at_index(index)

    def get_behavior_notes(self) -> list[behavior_note]:
        """The behavior notes of the selected plan."""
        return self._graph.get_behavior_notes()

    def get_behavior_notes_for_plan_at_index(self, index: int) -> list[behavior_note]:
        """The behavior notes of a plan, which need not be built."""
        return self._graph.get_behavior_notes_for_plan_at_index(index)

    def get_numerical_notes_for_plan_at_index(self, index: int) -> list[numerical_note]:
        """The numerical notes of a plan, which need not be built."""
        return self._graph.get_numerical_notes_for_plan_at_index(index)

    def select_behavior_notes(self, notes: Sequence[behavior_note]) -> None:
        """Bar the plans listed so far that lack any of the notes."""
        self._graph.select_behavior_notes(notes)

    def deselect_behavior_notes(self, notes: Sequence[behavior_note]) -> None:
        """Bar the plans listed so far that have any of the notes."""
        self._graph.deselect_behavior_notes(notes)

    def select_numeric_notes(self, notes: Sequence[numerical_note]) -> None:
        """Bar the plans listed so far that lack any of the notes."""
        self._graph.select_numeric_notes(notes)

    def deselect_numeric_notes(self, notes: Sequence[numerical_note]) -> None:
        """Bar the plans listed so far that have any of the notes."""
        self._graph.deselect_numeric_notes(notes)

    def deselect_engines(self, names: Sequence[str]) -> None:
        """Bar the plans whose name contains any of `names`."""
        self._graph.deselect_engines(names)

    def deselect_workspace_greater_than(self, byte_size: int) -> None:
        """Bar the plans that need more workspace."""
        self._graph.deselect_workspace_greater_than(byte_size)

    def deselect_shared_mem_greater_than(self, byte_size: int) -> None:
        """Bar the plans that need more shared memory."""
        self._graph.deselect_shared_mem_greater_than(byte_size)

    def get_engine_count(self) -> int:
        """The number of ways of planning, which the frontend's interface calls engines."""
        return self._graph.get_engine_count()

    def get_knobs_for_engine(self, engine: int) -> list[knob]:
        """The knobs that pick among the plans of one way of planning."""
        return self._graph.get_knobs_for_engine(engine)

    def create_execution_plan(self, engine: int, knobs: Mapping[knob_type, int]) -> None:
        """List one more plan."""
        self._graph.create_execution_plan(engine, dict(knobs))

    def get_engine_and_knobs_at_index(self, index: int) -> tuple[int, dict[knob_type, int]]:
        """What `create_execution_plan` turns back into that plan."""
        return self._graph.get_engine_and_knobs_at_index(index)

    def _plan_if_needed(self) -> None:
        if not self._graph.has_current_plans():
            self.build_operation_graph()
            self.create_execution_plans([heur_mode.A])

    def _build_if_needed(self) -> None:
        with self._build_lock:
            self._plan_if_needed()
            if self._graph.get_selected_plan_index() < 0:
                self.build_plans()
