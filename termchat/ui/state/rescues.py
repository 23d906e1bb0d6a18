"""Offers the conversations that an earlier run could only put in rescue files."""

from termchat.core.errors import TermchatError
from termchat.store.sessions.rescue import Rescued, left_behind
from termchat.ui.state.app import AppState
from termchat.ui.state.updates import RescueFound


def look_for_rescues(state: AppState) -> None:
    def found(rescued: list[Rescued] | TermchatError) -> None:
        for each in rescued if isinstance(rescued, list) else ():
            state.emit(RescueFound(each))

    state.pump.background(lambda: left_behind(state.workspace.folders.state), found)


def put_back(state: AppState, rescued: Rescued) -> None:
    """Save it in its own file or a new one, and turn to it."""
    spare = state.workspace.library.new_file(rescued.conversation.title)
    state.on_disk(lambda: rescued.put_back(spare), state.open)
