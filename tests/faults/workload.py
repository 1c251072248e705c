"""What a workload must offer. List a new one in WORKLOADS in run.py."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from .nemesis import Kind
from .world import World


class Workload(ABC):
    """Clients that keep a history, and a checker of that history.

    A run calls the methods in the order in which they stand here.
    """

    # Faults besides those of kinds.py, such as of the workload's own application or database.
    faults: ClassVar[Sequence[Kind]] = ()

    def __init__(self, world: World) -> None:
        """Creates its topics, and adds its pods with `world.add_pod`."""
        self.world = world

    @abstractmethod
    def start(self) -> None:
        """The pods are up. Starts its clients with `world.spawn`."""

    @abstractmethod
    def progress(self) -> str:
        """A few words for the progress line."""

    @abstractmethod
    def finish(self) -> None:
        """All faults have healed. Returns once the clients have made their last request."""

    @abstractmethod
    def remaining(self) -> int:
        """How much is still on its way. The run waits for 0 as long as this keeps falling."""

    @abstractmethod
    def check(self) -> None:
        """Adds its figures and violations to `world.report`."""

    @abstractmethod
    def save_history(self) -> None:
        """The run is red. Writes the history into `world.directory`."""

    @abstractmethod
    def close(self) -> None:
        """Frees what it holds. `world.ended` is set, and any step above may have been left out."""
