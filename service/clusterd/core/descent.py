"""When Lloyd's iteration stops, and what it records on the way, wherever its rows are."""

from typing import NamedTuple, Protocol

from clusterd.core.arrays import Doubles
from clusterd.core.run import Run

HISTORY_CELLS = 2**22


class Descent(NamedTuple):
    """The limits of a descent."""

    max_iter: int
    tol: float
    spherical: bool = False  # rows are unit vectors, and so must the centres be
    history: bool = False  # record the centres of each step


class Step(NamedTuple):
    """Where a descent stood after one iteration."""

    inertia: float
    centres: Doubles | None


class StepResult(NamedTuple):
    """What one iteration did."""

    changed_labels: bool
    is_comparable: bool = True  # False if it also reseeded a centre or counted afresh, so its gain says nothing


class Stepper(Protocol):
    """Rows that are labelled by some centres: in this process, or in parts on Dask."""

    @property
    def centres(self) -> Doubles: ...

    @property
    def inertia(self) -> float: ...

    def step(self) -> StepResult:
        """Moves each centre to the mean of its rows, and labels the rows again."""


class Ending(NamedTuple):
    """How a descent ended."""

    n_iter: int
    converged: bool
    trace: list[Step]


def descend(stepper: Stepper, descent: Descent, run: Run) -> Ending:
    """Steps until no label changes, an iteration gains less than `tol` of the inertia, or a limit is met."""
    max_iter, tol, _, history = descent
    trace = [Step(stepper.inertia, stepper.centres if history else None)]

    for iteration in range(1, max_iter + 1):
        move = stepper.step()
        is_stalled = tol > 0 and trace[-1].inertia - stepper.inertia <= tol * stepper.inertia
        converged = move.is_comparable and (is_stalled or not move.changed_labels)

        is_recorded = history and len(trace) * stepper.centres.size < HISTORY_CELLS
        trace.append(Step(stepper.inertia, stepper.centres if is_recorded else None))
        run.on_progress(iteration / (iteration + min(20, max_iter - iteration)))
        if converged or run.expired:
            break

    # The pass that finds nothing left to move counts as an iteration, as it does in the textbook loop.
    return Ending(min(max_iter, iteration + (not move.changed_labels)), converged, trace)
