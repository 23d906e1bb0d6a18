"""The one registry of actions, from which keys, slash commands, the palette and help all come."""

import re
from dataclasses import dataclass
from typing import Literal

Scope = Literal["anywhere", "composer", "message"]
"""Where an action's keys work. Without the cursor, a `message` action takes the last that suits."""


@dataclass(frozen=True)
class Action:
    id: str
    """Names its handler, its entry under `[keys]`, and with dashes its slash command."""
    title: str
    keys: str = ""
    scope: Scope = "anywhere"
    argument: str = ""
    """What may follow its slash command."""

    @property
    def slash(self) -> str:
        return "/" + self.id.replace("_", "-")


ACTIONS = {
    action.id: action
    for action in (
        Action("send", "Send the message", "enter", "composer"),
        Action("newline", "Start a new line", "ctrl+j,shift+enter", "composer"),
        Action("editor", "Write in $EDITOR", "ctrl+g"),
        Action("paste", "Paste text or an image", "ctrl+v", "composer"),
        Action("attach", "Attach images or documents", "ctrl+o", argument="FILE"),
        Action("stop", "Stop the reply; else leave a panel", "escape"),
        Action("copy_selection", "Copy the selection; else stop", "ctrl+c"),
        Action("model", "Choose or download a model", "ctrl+l", argument="NAME"),
        Action("unload", "Unload the model and free its memory"),
        Action("enlarge", "Enlarge the model's context"),
        Action("sampling", "Sampling panel", "ctrl+s"),
        Action("system", "Set the system prompt", argument="TEXT"),
        Action("new", "New conversation", "ctrl+n"),
        Action("chats", "Saved conversations, and search", "ctrl+r", argument="TEXT"),
        Action("find", "Find in this conversation", "ctrl+f", argument="TEXT"),
        Action("rename", "Rename this conversation", argument="TITLE"),
        Action("export", "Export to Markdown or JSON", argument="FILE"),
        Action("save_as", "Save this conversation elsewhere", argument="FILE"),
        Action("cursor", "Move the cursor into the transcript", "shift+tab", "composer"),
        Action("page_up", "Scroll up", "pageup", "composer"),
        Action("page_down", "Scroll down", "pagedown", "composer"),
        Action("theme", "Choose a theme", argument="NAME"),
        Action("palette", "All commands", "ctrl+p"),
        Action("help", "Help", "f1"),
        Action("quit", "Quit", "ctrl+q"),
        Action("copy", "Copy a message", "c", "message"),
        Action("copy_code", "Copy a code block", "b", "message"),
        Action("edit", "Edit a message, as a new branch", "e", "message"),
        Action("retry", "Retry a reply, as a new branch", "r", "message"),
        Action("continue", "Continue a reply", "n", "message"),
        Action("inspect", "Inspect a reply's tokens", "i", "message"),
        Action("previous_branch", "Show the previous branch", "left", "message"),
        Action("next_branch", "Show the next branch", "right", "message"),
        Action("thinking", "Fold or unfold the thinking", "t", "message"),
        Action("view", "View an image at full size", "v", "message"),
        Action("delete", "Delete a message and what follows", "d,delete", "message"),
        Action("undo", "Undo the last deletion", "u", "message"),
    )
}

_COMMAND = re.compile(r"(/[a-z-]+)(?:\s+(.*))?", re.DOTALL)
_BY_SLASH = {action.slash: action for action in ACTIONS.values() if action.scope != "composer"}


def slash_command(text: str) -> tuple[Action, str] | None:
    """The command that a message spells, with its argument. Anything else is text to send."""
    match = _COMMAND.fullmatch(text.rstrip())
    action = _BY_SLASH.get(match[1]) if match else None
    if match and action and (action.argument or not match[2]):
        return action, match[2] or ""
    return None


def completions(text: str) -> list[Action]:
    """The commands that start with `text`, an exact one first."""
    found = [action for slash, action in _BY_SLASH.items() if text and slash.startswith(text)]
    return sorted(found, key=lambda action: action.slash != text)
