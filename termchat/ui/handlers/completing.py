"""The keys of the list of paths that `@` and `/attach` bring up."""

from pathlib import Path

from termchat.media.paths import typed_path
from termchat.ui.actions import Action
from termchat.ui.commands import slash_command
from termchat.ui.handlers.base import Handlers
from termchat.ui.state.path_completer import PathSuggestion, completed


class CompletionHandlers(Handlers):
    def pressed(self, key: str) -> bool:
        """Act on a key in the composer, and say whether it was used."""
        screen, rows = self.screen, self.screen.completions
        chosen, text = rows.current, screen.composer.text
        if key == "tab" and text.endswith(" ") and slash_command(text) == (Action.ATTACH, ""):
            screen.composer.add("./")
        elif not isinstance(chosen, PathSuggestion):
            return False
        elif key == "escape":
            screen.paths.dismiss()
            screen.show_typed(screen.composer.whole_text)
        elif key == "tab" and (not chosen.is_mention or chosen.path.endswith("/")):
            paths = [each for each in rows.items if isinstance(each, PathSuggestion)]
            put = f"@{chosen.path}" if chosen.is_mention else completed(paths, rows.index)
            screen.composer.replace_before_cursor(chosen.replaces, put)
        elif key in ("tab", "enter") and chosen.is_mention:
            self.chat.attach([typed_path(chosen.path, Path.cwd())])
            screen.composer.replace_before_cursor(chosen.replaces, f"{chosen.path} ")
        elif key == "enter":
            screen.composer.replace_before_cursor(chosen.replaces, chosen.path)
            return False  # so that it runs the command
        else:
            return rows.press(key)
        return True
