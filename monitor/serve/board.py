"""The latest state, for readers on other threads."""

from monitor.facts import Fact
from monitor.serve.state import State


class Board:
    state: State

    def on_fact(self, fact: Fact) -> None:
        pass

    def on_state(self, state: State) -> None:
        self.state = state
