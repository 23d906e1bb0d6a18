"""The one registry of actions, from which keys, slash commands, the palette and help all come."""

from enum import Enum
from typing import Literal

Scope = Literal["anywhere", "composer", "message"]
"""Where an action's keys work. Without the cursor, a `message` action takes the last that suits."""


class Action(Enum):
    """Each has a title, its usual keys, their scope, and what may follow its slash command."""

    SEND = "Send the message", "enter", "composer"
    NEWLINE = "Start a new line", "ctrl+j,shift+enter,alt+enter", "composer"
    CLEAR_DRAFT = "Clear the composer; Ctrl+Z undoes it", "ctrl+x", "composer"
    UNFOLD = "Unfold pasted text, to edit it", "ctrl+t", "composer"
    EDITOR = "Write in $EDITOR", "ctrl+g"
    PASTE = "Paste text or an image", "ctrl+v,alt+v"
    ATTACH = "Attach files or a folder", "ctrl+o", "anywhere", "FILE"
    STOP = "Stop the reply; else leave a panel", "escape"
    ANSWER_NOW = "End the thinking, and answer now", "f2"
    COPY_SELECTION = "Copy the selection; else stop, clear", "ctrl+c"
    MODEL = "Choose or download a model", "ctrl+l", "anywhere", "NAME"
    VARIANTS = "Write several replies, to pick from", "", "anywhere", "N TEXT"
    COMPARE = "Ask several models, side by side", "", "anywhere", "MODELS"
    UNLOAD = "Unload the models, to free memory"
    ENLARGE = "Enlarge the model's context"
    SAMPLING = "Sampling panel", "ctrl+s"
    SYSTEM = "Set the system prompt", "", "anywhere", "TEXT"
    SET = "Change a setting", "", "anywhere", "NAME VALUE"
    SHOW = "Show the settings in force"
    TOOLS = "Turn tools on or off"
    PERSONA = "Choose a persona", "", "anywhere", "NAME"
    SAVE_PERSONA = "Save these settings as a persona", "", "anywhere", "NAME"
    NEW = "New conversation", "ctrl+n"
    CLEAR = "New conversation, same settings"
    CHATS = "Saved conversations, and search", "ctrl+r", "anywhere", "TEXT"
    BACK = "Back to the previous conversation", "f3"
    FIND = "Find in this conversation", "ctrl+f", "anywhere", "TEXT"
    RENAME = "Rename this conversation", "", "anywhere", "TITLE"
    PIN = "Pin or unpin this conversation"
    TAG = "Tag this conversation", "", "anywhere", "TAGS"
    EXPORT = "Export to Markdown, HTML or JSON", "", "anywhere", "FILE"
    SAVE_AS = "Save this conversation elsewhere", "", "anywhere", "FILE"
    CURSOR = "Move the cursor into the transcript", "shift+tab", "composer"
    PAGE_UP = "Scroll up", "pageup", "composer"
    PAGE_DOWN = "Scroll down", "pagedown", "composer"
    THEME = "Choose a theme", "", "anywhere", "NAME"
    PALETTE = "All commands", "ctrl+p"
    HELP = "Help", "f1"
    QUIT = "Quit", "ctrl+q"
    COPY = "Copy a message", "c", "message"
    COPY_CODE = "Copy a code block", "b", "message"
    SAVE_CODE = "Save a code block to a file", "w", "message", "FILE"
    SOURCE = "Show or hide a message's source", "s", "message"
    EDIT = "Edit a message, as a new branch", "e", "message"
    RETRY = "Retry a reply, as a new branch", "r", "message"
    CONTINUE = "Continue a reply", "n", "message"
    INSPECT = "Inspect a reply's tokens", "i", "message"
    PREVIOUS_BRANCH = "Show the previous branch", "left", "message"
    NEXT_BRANCH = "Show the next branch", "right", "message"
    THINKING = "Unfold thinking, calls or a paste", "t", "message"
    VIEW = "View an image, or a document's text", "v", "message"
    DELETE = "Delete a message and what follows", "d,delete", "message"
    UNDO = "Undo the last deletion", "u", "message"
    SOURCES = "Open the passages behind a reply", "enter", "message"
    PIN_MESSAGE = "Keep a message in the model's view", "p", "message"
    READ = "Choose how documents are read", "", "anywhere", "MODE"
    COMPACT = "Summarise the older turns"
    SUMMARY = "Read or edit the summary"
    UNCOMPACT = "Undo the summary"

    def __init__(self, title: str, keys: str = "", scope: Scope = "anywhere", argument: str = ""):
        self.title, self.keys, self.scope, self.argument = title, keys, scope, argument
        self.id = self.name.lower()
        """Its entry under `[keys]`."""
        self.slash = "/" + self.id.replace("_", "-")


ACTIONS = {action.id: action for action in Action}
